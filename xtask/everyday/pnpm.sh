. "$JOBS/javascript.sh"

version() { pnpm --version; }

first() { pnpm install >&2; pnpm -s build; pnpm -s test; }

again() { rm -r node_modules built.txt; pnpm install --offline >&2; pnpm -s build; pnpm -s test; }
