# shellcheck shell=bash
# What deploy/pool adds with --hosts: machines with their own addresses, names, mounts and locks.
#
# Each host is a set of namespaces that its own bindfs holds open. Only a bridge within them joins the hosts.

HOSTS=(login login2 node1 node2)
NODES=("${HOSTS[@]:2}")
NETWORK=192.0.2 # reserved for examples
# As on NFS, a host reads what is in a file now, but remembers names, their absence, sizes and times.
MOUNT_OPTIONS=direct_io,attr_timeout=3,entry_timeout=3,negative_timeout=3

# Prints nothing unless the process still holds that host, since pids are reused.
holder_pid() {
  local pid
  pid=$(cat "$1/$2/holder.pid" 2>/dev/null) || return 0
  if grep -qsFzx "$1/server" "/proc/$pid/cmdline"; then echo "$pid"; fi
}

# Sets ENTER to the words that start a command on a host.
aim_at_host() {
  local pid
  pid=$(holder_pid "$1" "$2")
  [[ -n $pid ]] || die "$1 has no running host $2. With --hosts, a pool has ${HOSTS[*]}."
  ENTER=(nsenter --target "$pid" --net --mount --uts env -C "${3:-/}")
}

on_host() {
  aim_at_host "$1" "$2"
  "${ENTER[@]}" "${@:3}"
}

start_hosts() {
  local dir=$1 index host
  ((EUID == 0)) || die "Only root can start a pool with --hosts."
  need hosts
  install -d -m 1777 "$dir"/{server,shared,home}
  for index in "${!HOSTS[@]}"; do
    host=${HOSTS[index]}
    install -d -o "$CONDOR_USER" "$dir/$host"{,/log,/spool,/execute,/lock,/run}
    start_holder "$dir" "$host"
    if ((index == 0)); then
      on_host "$dir" login ip link add lan up type bridge
    else
      on_host "$dir" login ip link add "$host" up master lan type veth \
        peer name lan netns "$(holder_pid "$dir" "$host")"
      on_host "$dir" "$host" mount -t tmpfs -o ro,mode=755 hidden "$dir/home"
    fi
    printf '%s\n' "link set lo up" "address add $NETWORK.$((index + 1))/24 dev lan" "link set lan up" |
      on_host "$dir" "$host" ip -batch -
    printf '%s\n' "include : $dir/condor_config" "LOCAL_DIR = $dir/$host" "DAEMON_LIST = MASTER STARTD" \
      "NETWORK_INTERFACE = $NETWORK.$((index + 1))" "NETWORK_HOSTNAME = $host" >"$dir/$host/condor_config"
  done
}

start_holder() {
  local dir=$1 host=$2 pid
  # shellcheck disable=SC2016
  setsid unshare --net --mount --uts sh -c 'hostname "$0" && exec "$@"' "$host" \
    bindfs -f -o "$MOUNT_OPTIONS" "$dir/server" "$dir/shared" </dev/null &>"$dir/$host/holder.out" &
  pid=$!
  echo $pid >"$dir/$host/holder.pid"
  for _ in {1..100}; do
    grep -qsF " $dir/shared " "/proc/$pid/mounts" && return
    sleep 0.1
  done
  signal_hosts "$dir" TERM
  die "$host could not mount the shared folder: $(cat "$dir/$host/holder.out")"
}

hosts_config() {
  printf '%s\n' "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD" "NETWORK_INTERFACE = $NETWORK.1" \
    "NETWORK_HOSTNAME = login" "CONDOR_HOST = $NETWORK.1" "COLLECTOR_HOST = $NETWORK.1:9618" \
    "TRUST_UID_DOMAIN = true"
}

start_nodes() {
  local node
  for node in "${NODES[@]}"; do
    CONDOR_CONFIG=$1/$node/condor_config on_host "$1" "$node" \
      condor_master -pidfile "$1/$node/master.pid" </dev/null &>"$1/$node/master.out"
  done
}

# Takes "down" or "up". Without its network, a host also waits for the shared folder.
set_link() {
  need hosts
  on_host "$1" login ip link set "$2" "$3"
  kill "$([[ $3 == up ]] && echo -CONT || echo -STOP)" "$(holder_pid "$1" "$2")"
}

# Sends the signal to every holder that is left.
signal_hosts() {
  local host pid
  for host in "${HOSTS[@]}"; do
    pid=$(holder_pid "$1" "$host")
    [[ -z $pid ]] || kill "-$2" "$pid"
  done
}
