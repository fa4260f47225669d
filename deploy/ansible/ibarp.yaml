# Installs ibarp on a tenth of the hosts at a time, and stops at the first group that fails.
#
#   ansible-playbook ibarp.yaml -e package=dist/ibarp_1.0.0_amd64.deb -e corefile=Corefile
- name: Install ibarp
  hosts: infiniband
  become: true
  serial: 10%
  tasks:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ package }}"
        dest: "/root/{{ package | basename }}"
        mode: "0644"

    - name: Install the package on Debian or Ubuntu
      ansible.builtin.apt:
        deb: "/root/{{ package | basename }}"
      when: ansible_facts.os_family == "Debian"

    - name: Install the package on RHEL
      ansible.builtin.dnf:
        name: "/root/{{ package | basename }}"
        disable_gpg_check: true
      when: ansible_facts.os_family == "RedHat"

    - name: Install the Corefile, if it is valid
      ansible.builtin.copy:
        src: "{{ corefile }}"
        dest: /etc/ibarp/Corefile
        mode: "0644"
        validate: ibarp-coredns -check -conf %s
      register: new_corefile

    - name: Start the service, or have it read the new Corefile
      ansible.builtin.service:
        name: ibarp
        enabled: true
        state: "{{ 'reloaded' if new_corefile.changed else 'started' }}"

    - name: Let programs look up the zone
      ansible.builtin.command: ibarpctl nss enable --json
      register: nss
      changed_when: (nss.stdout | from_json).changed

    - name: Check the host
      ansible.builtin.command: ibarpctl doctor
      changed_when: false
      register: doctor
      until: doctor.rc == 0
      retries: 5
      delay: 2
