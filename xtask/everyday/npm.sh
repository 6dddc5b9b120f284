. "$JOBS/javascript.sh"

version() { npm --version; }

first() { npm install >&2; npm run -s build; npm test -s; }

again() { rm -r node_modules built.txt; npm ci --offline >&2; npm run -s build; npm test -s; }
