# Runs `$RUN ARGUMENTS...` as the node NAME, and obeys the orders of the lab service.
node=$MRC_STATE_DIR/$MRC_LAB/$1
shift
trap 'exit 0' INT TERM
until [ -p "$node.orders" ]; do sleep 0.1; done
exec 3<"$node.orders"

await() {  # Fails once the lab service has gone.
  while read -r order <&3; do
    [ "$order" = "$1" ] && return
    [ "$order" = times ] || continue
    grep -sH . /proc/uptime /proc/"$process"/task/*/schedstat >"$node.new"
    mv "$node.new" "$node.times"
  done
  return 1
}

while true; do
  if [ -e "$node.off" ]; then await on && continue || break; fi
  $RUN "$@" &
  process=$!
  (await off; obeyed=$?; kill -USR1 $process; exit $obeyed) &
  wait $process 2>/dev/null
  status=$?
  [ $status -gt 128 ] && [ "$(kill -l $status)" = USR1 ] || exit $status
  wait $! || break
done

# Docker gives up on a restart if the network to join is not back yet, so allow it time.
echo "the lab service has gone, and its links with it; restarting in 5 s" >&2
sleep 5 & wait $!
exit 1
