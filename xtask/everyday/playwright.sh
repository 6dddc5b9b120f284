. "$JOBS/javascript.sh"

playwright_version() { tar xOf "$TOOLS"/playwright/*.tgz package/package.json | node -p 'JSON.parse(fs.readFileSync(0)).version'; }

version() { echo "$(playwright_version), Chromium $(chromium --version | grep -o '[0-9][0-9]*' | sed -n 1p)"; }

publish() {
    cp "$TOOLS"/playwright/*.tgz playwright-core.tgz
    list_package playwright-core "$(playwright_version)"
}

# The browser is told to look up no names and to ask the job's own server for updates and accounts, so that the bare
# run too stays on this machine.
prepare() {
    settings
    echo '{"name": "app", "dependencies": {"playwright-core": "*"}}' >package.json
    cat >test.js <<'END'
const page = '<button onclick="this.textContent = `clicked`">Press</button>';
const server = require("http").createServer((_, response) => response.setHeader("content-type", "text/html").end(page));
server.listen(0, "127.0.0.1", async () => {
    const own = `http://127.0.0.1:${server.address().port}`;
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", `--component-updater=url-source=${own}`];
    args.push(`--gaia-url=${own}`);
    const browser = await require("playwright-core").chromium.launch({ executablePath: "/usr/bin/chromium", args });
    const tab = await browser.newPage();
    await tab.goto(own);
    await tab.click("button");
    await tab.screenshot({ path: "page.png" });
    console.log(await tab.textContent("button"));
    await browser.close();
    server.close();
});
END
}

first() { npm install >&2; node test.js; }

again() { rm -r node_modules page.png; npm ci --offline >&2; node test.js; }
