
# Whether the user's own downloads hold all that this command needs.
has_enough() {
    case "$*" in
        ''|env*|fmt*|help*|version*|'mod init'*|'mod edit'*) ;;
        get*|install*|mod*|run*@*) false ;;
        *) ! GOPROXY=off go list -deps -test ./... 2>&1 >/dev/null | grep -q -e GOPROXY=off -e 'permission denied' -e 'toolchain not available' ;;
    esac
}

has_enough "$@" </dev/null || export GOPATH="$TELLIN_CACHES/go" GOMODCACHE="$TELLIN_CACHES/go/pkg/mod"
exec go "$@"
