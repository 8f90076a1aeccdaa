# ansible-playbook -i INVENTORY site.yml [--check --diff]
- name: Prepare the nodes
  hosts: all
  become: true
  gather_facts: false
  # A change that fails has been rolled back on its node, and reaches no other.
  serial: 1
  any_errors_fatal: true
  roles:
    - role: nodeprep
      vars:
        nodeprep_settings:
          - kind: NodePrep
            registryMirrors: ["{{ registry_mirror | default('https://mirror.example.com') }}"]
