version() { go env GOVERSION | cut -c3-; }

publish() {
    local module=example.invalid/greeting
    mkdir -p $module@v1.0.0 $module/@v
    echo "module $module" | tee $module/@v/v1.0.0.mod >$module@v1.0.0/go.mod
    printf 'package greeting\nconst Text = "hello"\n' >$module@v1.0.0/greeting.go
    python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive: list(map(archive.write, sys.argv[2:]))' \
        $module/@v/v1.0.0.zip $module@v1.0.0/*
    echo v1.0.0 >$module/@v/list
    echo '{"Version": "v1.0.0"}' >$module/@v/v1.0.0.info
}

prepare() {
    # Otherwise Go starts a process for its telemetry, which goes on writing in the home directory.
    GO_TELEMETRY_CHILD=2 go env -w GOPROXY="$INDEX" GOSUMDB=off GOFLAGS=-modcacherw
    echo "machine $NAME login me password secret-token" >~/.netrc
    printf 'module app\ngo 1.21\n' >go.mod
    printf 'package main\nimport "example.invalid/greeting"\nfunc main() { println(greeting.Text) }\n' >main.go
    printf 'package main\nimport "testing"\nfunc TestRuns(*testing.T) { main() }\n' >main_test.go
}

first() { go mod tidy; go build; go test >&2; ./app 2>&1; }

again() { rm app; go build; go test >&2; ./app 2>&1; }
