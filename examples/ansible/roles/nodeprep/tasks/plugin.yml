# The plugin must be on the host's PATH. The settings may hold a password, so they go
# on standard input and are not logged; the report masks secrets, and is safe to show.
- name: Apply {{ nodeprep_document.kind }}
  ansible.builtin.command:
    argv: >-
      {{ ['kubectl-' ~ (nodeprep_document.kind | lower), 'apply', '-f', '-', '-o', 'json']
         + nodeprep_flags + (['--dry-run'] if ansible_check_mode else []) }}
    stdin: "{{ nodeprep_document | to_json }}"
  register: nodeprep_run
  check_mode: false
  no_log: true
  changed_when: false
  failed_when: false

- name: Report on {{ nodeprep_document.kind }}
  nodeprep_report:
    stdout: "{{ nodeprep_run.stdout | default('') }}"
    rc: "{{ nodeprep_run.rc | default(127) }}"
  register: nodeprep_result
