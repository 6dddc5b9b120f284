. "$JOBS/javascript.sh"

version() { bun --version; }

first() { bun install >&2; bun build.js; bun test.js; }

again() { rm -r node_modules built.txt; bun install --frozen-lockfile >&2; bun build.js; bun test.js; }
