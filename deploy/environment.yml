# For sites without root, or still on CentOS 7, which no wheel with htcondor2 fits. From the checkout:
#
#   micromamba create -y -p ~/.local/share/htco -f deploy/environment.yml
#   ~/.local/share/htco/bin/pip install .
#
# What has compiled code comes from here, so pip needs no compiler.
name: htco
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - pip
  - python-htcondor >=25.3
  - valkey-server
  - bcrypt >=4
  - cryptography
  - markupsafe
  - psutil >=6
  - pydantic >=2.8
  - setproctitle
  - sqlalchemy >=2
