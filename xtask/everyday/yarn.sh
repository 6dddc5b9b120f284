. "$JOBS/javascript.sh"

version() { yarn --version; }

settings() {
    printf '%s\n' 'enableScripts: false' 'enableTelemetry: false' "npmRegistryServer: $INDEX" \
        "unsafeHttpWhitelist: [$NAME]" 'npmAuthToken: secret-token' >~/.yarnrc.yml
}

first() { yarn install >&2; yarn build; yarn test; }

again() { rm -r .pnp.cjs .yarn built.txt; yarn install --immutable >&2; yarn build; yarn test; }
