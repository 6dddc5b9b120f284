# What the jobs of npm, pnpm, Yarn, Bun and Playwright share.

# Serves the package with name $1 and version $2, whose tarball is $1.tgz.
list_package() {
    local sum
    sum=$(openssl dgst -sha512 -binary "$1.tgz" | base64 -w0)
    echo '{"name": "'"$1"'", "dist-tags": {"latest": "'"$2"'"}, "time": {"'"$2"'": "2020-01-01T00:00:00Z"},
        "versions": {"'"$2"'": {"name": "'"$1"'", "version": "'"$2"'",
        "dist": {"tarball": "'"$INDEX/$1"'.tgz", "integrity": "sha512-'"$sum"'"}}}}' >"$1"
}

# The package's install script leaves a mark, which the user's settings are to prevent.
publish() {
    mkdir package
    echo '{"name": "greeting", "version": "1.0.0", "scripts": {"postinstall": "touch script-ran"}}' \
        >package/package.json
    echo 'module.exports = "hello"' >package/index.js
    tar czf greeting.tgz package
    list_package greeting 1.0.0
}

settings() {
    printf '%s\n' ignore-scripts=true audit=false update-notifier=false "registry=$INDEX/" \
        "//$HOST/:_authToken=secret-token" >~/.npmrc
}

prepare() {
    settings
    echo '{"name": "app", "version": "1.0.0", "dependencies": {"greeting": "1.0.0"},
        "scripts": {"build": "node build.js", "test": "node test.js"}}' >package.json
    echo 'require("fs").writeFileSync("built.txt", require("greeting"))' >build.js
    echo 'const fs = require("fs"), mark = require.resolve("greeting").replace("index.js", "script-ran")
        require("assert").ok(!fs.existsSync(mark)); console.log(fs.readFileSync("built.txt", "utf8"))' >test.js
}
