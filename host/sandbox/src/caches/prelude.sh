#!/bin/sh
# tellin's sandbox runs this in front of the real tool. It first takes itself off PATH.
folders=:$PATH:
case $folders in *:"${0%/*}":*)
    folders=${folders%%:"${0%/*}":*}:${folders#*:"${0%/*}":}
    folders=${folders#:}
    PATH=${folders%:}
esac
[ "$TELLIN_CACHES" ] || exec "${0##*/}" "$@"
