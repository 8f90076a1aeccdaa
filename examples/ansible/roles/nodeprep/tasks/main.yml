- name: Run each plugin
  ansible.builtin.include_tasks: plugin.yml
  loop: "{{ nodeprep_settings }}"
  loop_control:
    loop_var: nodeprep_document
    label: "{{ nodeprep_document.kind }}"
