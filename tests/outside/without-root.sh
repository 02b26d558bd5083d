# shellcheck shell=sh
# Stands in for root and systemd. It runs the installed unit's own commands, and keeps variables from one shell to the next.

# shellcheck source=/dev/null
if [ -f variables ]; then . ./variables; fi
trap 'export -p >variables' EXIT

sudo() { "$@"; }
useradd() { :; }

setting() { sed -n "s/^$1=//p" etc/systemd/system/cantab.service; }

start_service() {
    mkdir -p "var/lib/$(setting StateDirectory)" "var/log/$(setting LogsDirectory)"
    : >journal
    # The shell in between outlives the service, to say that it has ended.
    (
        sh -c "echo \$\$ >pid; exec $(setting ExecStart)"
        rm pid
    ) >>journal 2>&1 </dev/null &
    timeout 60 sh -c 'until grep -q "listening on" journal; do sleep 0.05; done' || cat journal
}

stop_service() {
    kill "$(cat pid)"
    timeout 60 sh -c 'while [ -f pid ]; do sleep 0.05; done'
}

systemctl() {
    case $1 in
    enable | start) start_service ;;
    stop) stop_service ;;
    restart) stop_service && start_service ;;
    reload) setting ExecReload | MAINPID=$(cat pid) sh -e ;;
    *) return 1 ;;
    esac
}
