# shellcheck shell=bash
# What deploy/pool adds when root starts it: daemons that switch users, as at a production site.

CONDOR_USER=htco-condor
SITE_GROUP=htco-group
SITE_USERS=(htco-admin htco-one htco-two htco-three)
SLOT_USERS=(htco-slot{1..8})

make_accounts() {
  local name
  (
    flock 9 # pools may start side by side
    getent group $SITE_GROUP >/dev/null || groupadd --system $SITE_GROUP
    for name in $CONDOR_USER "${SLOT_USERS[@]}"; do
      id "$name" &>/dev/null ||
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "$name"
    done
    for name in "${SITE_USERS[@]}"; do
      id "$name" &>/dev/null || useradd --system --user-group --groups $SITE_GROUP \
        --home-dir "/var/cache/$name" --shell /usr/sbin/nologin "$name"
      install -d -m 0700 -o "$name" -g "$name" "/var/cache/$name"
    done
  ) 9</etc/login.defs
}

prepare_site() {
  make_accounts
  chmod 0755 "$1"
  chown $CONDOR_USER: "$1" "$1"/{log,spool,spool2,execute,execute2,lock,run}
  chmod 0700 "$1"/{passwords,tokens}
  install -d -m 1777 "$1/userlocks"
}

site_config() {
  echo "CONDOR_IDS = $(id -u $CONDOR_USER).$(id -g $CONDOR_USER)"
  echo "DAEMONS = root@* condor@* $CONDOR_USER@*"
  echo "QUEUE_SUPER_USERS = root condor $CONDOR_USER"
  echo "MEMBERS = ${SITE_USERS[*]/%/@localhost}"
  cat <<'CONFIG'
LOCAL_DISK_LOCK_DIR = $(LOCAL_DIR)/userlocks
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(SEC_PASSWORD_DIRECTORY)/POOL
TRUST_DOMAIN_CAFILE = $(SEC_PASSWORD_DIRECTORY)/ca.pem
TRUST_DOMAIN_CAKEY = $(SEC_PASSWORD_DIRECTORY)/ca.key

# Root daemons can become anybody, so only the pool's own accounts may submit or administer.
ALLOW_WRITE = $(DAEMONS) $(MEMBERS)
ALLOW_DAEMON = $(DAEMONS) execute-side@matchsession submit-side@matchsession
ALLOW_NEGOTIATOR = $(DAEMONS)
ALLOW_ADMINISTRATOR = $(DAEMONS)

# Root daemons would otherwise change the machine's kernel settings, disks or power state.
ENABLE_KERNEL_TUNING = false
HIBERNATE_CHECK_INTERVAL = 0
STARTD_ENFORCE_DISK_LIMITS = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
CONFIG
}

# An execute node in other domains neither trusts the owner's name nor shares their files.
elsewhere_config() {
  printf '%s = nodes.invalid\n' {STARTD,STARTER}.{UID,FILESYSTEM}_DOMAIN
}

apptainer_config() {
  local program sandbox sbin
  program=$(command -v apptainer) || die "Put apptainer on PATH. conda-forge has it."
  sbin=$(dirname "$(command -v condor_master)")
  sandbox=${sbin%/*}/root/usr/libexec/condor/singularity_test_sandbox
  echo "SINGULARITY = $program"
  echo "SINGULARITY_EXTRA_ARGUMENTS = --no-mount tmp" # tests keep their files there, out of a container's sight
  [[ ! -e $sandbox ]] || echo "SINGULARITY_TEST_SANDBOX = $sandbox"
}

feature_config() {
  local dir=$1 index
  case $2 in
    --nobody | --slot-users | --pid-namespaces) ((EUID == 0)) || die "Only root can start a pool with $2." ;;
  esac
  case $2 in
    --nobody) elsewhere_config ;;
    --slot-users)
      elsewhere_config
      for index in "${!SLOT_USERS[@]}"; do echo "SLOT1_$((index + 1))_USER = ${SLOT_USERS[index]}"; done
      echo 'DEDICATED_EXECUTE_ACCOUNT_REGEXP = htco-slot[0-9]+'
      ;;
    --shared-files) printf '%s = localhost\n' {STARTD,STARTER}.FILESYSTEM_DOMAIN ;;
    --wrapper)
      install -m 0666 /dev/null "$dir/wrapper.log"
      # shellcheck disable=SC2016
      printf '#!/bin/bash\necho "$(id -un) $*" >>%q\nexport SITE_WRAPPED=1\nexec "$@"\n' "$dir/wrapper.log" |
        install /dev/stdin "$dir/wrapper"
      echo "USER_JOB_WRAPPER = $dir/wrapper"
      ;;
    --pid-namespaces) echo 'USE_PID_NAMESPACES = true' ;;
    --apptainer) apptainer_config ;;
    --forced-image=*)
      apptainer_config
      printf '%s\n' 'SINGULARITY_JOB = true' "SINGULARITY_IMAGE_EXPR = \"${2#*=}\"" 'SINGULARITY_TARGET_DIR = /srv'
      ;;
    --gpus)
      install -D /dev/stdin "$dir/stubs/nvidia-smi" <<'STUB'
#!/bin/sh
echo "0, GPU-aaaa1111-0000-0000-0000-000000000000, 80, 4000"
echo "1, GPU-bbbb2222-0000-0000-0000-000000000000, 2, 300"
STUB
      printf '%s\n' 'MACHINE_RESOURCE_GPUs = GPU-aaaa1111, GPU-bbbb2222' 'STARTD_DETECT_GPUS =' \
        'ENVIRONMENT_FOR_AssignedGPUs = GPU_DEVICE_ORDINAL=/(CUDA|OCL)// CUDA_VISIBLE_DEVICES=/CUDA//' \
        'ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = 10000' "STARTER_JOB_ENVIRONMENT = \"PATH=$dir/stubs:/usr/bin:/bin\""
      ;;
    *) die "Unknown option $2. Run deploy/pool without arguments for the list." ;;
  esac
}

# Runs a command as one of the pool's users, with nothing of root's environment but PATH and htco's settings.
run_as() {
  local user=$1 name kept=()
  ((EUID == 0)) || die "Only root can run a command as $user."
  for name in $(compgen -e); do
    case $name in HTCO_* | CONDOR_CONFIG | PATH | PYTHONPATH | TERM | COLUMNS) kept+=("$name=${!name}") ;; esac
  done
  exec "${ENTER[@]}" setpriv --reuid "$user" --regid "$user" --init-groups env -i "${kept[@]}" LANG=C.UTF-8 \
    HOME="$(getent passwd "$user" | cut -d: -f6)" USER="$user" LOGNAME="$user" "${@:2}"
}

# Runs a command in a mount namespace of its own, where a folder is empty and cannot be written to.
hiding() {
  ((EUID == 0)) || die "Only root can start a pool with --hide."
  # shellcheck disable=SC2016
  unshare --mount sh -c 'mount -t tmpfs -o ro,mode=755 hidden "$0" && exec "$@"' "$@"
}
