# The inventory reader is compared with ansible-inventory, and the example role is run by ansible-playbook.
conda_install ansible-2.20.3 ansible-core=2.20.3
