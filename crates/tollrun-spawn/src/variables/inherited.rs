//! The host's variables that every command gets.
//!
//! They are whole names, because a pattern such as `CARGO_*` would also pass tokens.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::LazyLock;

/// These say who the user is.
const USER: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR XDG_CACHE_HOME \
    XDG_CONFIG_HOME XDG_DATA_HOME GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMITTER_EMAIL \
    GIT_COMMITTER_NAME GIT_CONFIG_GLOBAL";

/// These name the authorities whose certificates are trusted.
const CERTIFICATES: &str = "SSL_CERT_DIR SSL_CERT_FILE AWS_CA_BUNDLE BUNDLE_SSL_CA_CERT \
    CARGO_HTTP_CAINFO CONDA_SSL_VERIFY CURL_CA_BUNDLE DENO_CERT GIT_SSL_CAINFO GIT_SSL_CAPATH \
    GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HTTPLIB2_CA_CERTS NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS \
    NPM_CONFIG_CAFILE npm_config_cafile PIP_CERT REQUESTS_CA_BUNDLE UV_NATIVE_TLS";

/// These say where libraries and modules are looked for.
const SEARCH_PATHS: &str = "ACLOCAL_PATH CLASSPATH CMAKE_PREFIX_PATH CPATH CPLUS_INCLUDE_PATH \
    C_INCLUDE_PATH GEM_PATH LD_LIBRARY_PATH LIBRARY_PATH LOCALE_ARCHIVE MANPATH NODE_PATH PERL5LIB \
    PKG_CONFIG_PATH PYTHONHOME PYTHONPATH PYTHONUSERBASE RUBYLIB XDG_CONFIG_DIRS XDG_DATA_DIRS";

/// These say where a toolchain and its downloads are, and which version is meant.
const TOOLCHAINS: &str = "ANDROID_HOME ANDROID_NDK_HOME ANDROID_SDK_ROOT ASDF_CONFIG_FILE \
    ASDF_DATA_DIR ASDF_DIR BUN_INSTALL BUN_INSTALL_CACHE_DIR BUNDLE_GEMFILE BUNDLE_PATH \
    BUNDLE_USER_HOME CARGO_HOME CARGO_TARGET_DIR CONDARC CONDA_DEFAULT_ENV CONDA_EXE CONDA_PKGS_DIRS \
    CONDA_PREFIX CONDA_PYTHON_EXE COREPACK_HOME CUDA_HOME DENO_DIR DEVELOPER_DIR DOTNET_ROOT FNM_DIR \
    GEM_HOME GOBIN GOCACHE GOMODCACHE GOPATH GOROOT GOTOOLCHAIN GRADLE_USER_HOME JAVA_HOME \
    MAMBA_EXE MAMBA_ROOT_PREFIX MAVEN_HOME MISE_CONFIG_DIR MISE_DATA_DIR NODENV_ROOT NODENV_VERSION \
    NPM_CONFIG_PREFIX NPM_CONFIG_USERCONFIG npm_config_cache npm_config_prefix npm_config_userconfig \
    NUGET_PACKAGES NVM_DIR PIP_CACHE_DIR PIP_CONFIG_FILE PLAYWRIGHT_BROWSERS_PATH PNPM_HOME \
    POETRY_CACHE_DIR POETRY_HOME PYENV_ROOT PYENV_VERSION RBENV_ROOT RBENV_VERSION RUSTUP_HOME \
    RUSTUP_TOOLCHAIN SDKMAN_DIR SDKROOT UV_CACHE_DIR UV_CONFIG_FILE UV_PROJECT_ENVIRONMENT UV_PYTHON \
    UV_PYTHON_INSTALL_DIR UV_TOOL_DIR VIRTUAL_ENV VOLTA_HOME YARN_CACHE_FOLDER YARN_GLOBAL_FOLDER";

/// These change what a build fetches, runs or makes. Without them, a command would use a public index in
/// place of the user's, run install scripts that the user has turned off, or rebuild everything. A value
/// may have a login in it, which is taken out.
const SETTINGS: &str = "AR CC CFLAGS CGO_ENABLED COREPACK_NPM_REGISTRY CPPFLAGS CXX CXXFLAGS GOFLAGS \
    GONOPROXY GONOSUMDB GOPRIVATE GOPROXY GOSUMDB GRADLE_OPTS JAVA_OPTS JAVA_TOOL_OPTIONS LDFLAGS \
    MAVEN_ARGS MAVEN_OPTS NODE_OPTIONS NPM_CONFIG_IGNORE_SCRIPTS NPM_CONFIG_REGISTRY \
    npm_config_ignore_scripts npm_config_registry PIP_CONSTRAINT PIP_EXTRA_INDEX_URL PIP_FIND_LINKS \
    PIP_INDEX_URL PIP_NO_INDEX PIP_ONLY_BINARY PIP_REQUIRE_VIRTUALENV PIP_TRUSTED_HOST RUSTDOCFLAGS \
    RUSTFLAGS UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX UV_INDEX_URL UV_NO_BUILD \
    YARN_ENABLE_SCRIPTS YARN_IGNORE_SCRIPTS YARN_NPM_REGISTRY_SERVER YARN_REGISTRY";

/// The host's variables that every command gets. A last `*` stands for any ending.
pub fn built_in_variables() -> impl Iterator<Item = &'static str> {
    [USER, CERTIFICATES, SEARCH_PATHS, TOOLCHAINS, SETTINGS]
        .into_iter()
        .flat_map(str::split_whitespace)
}

/// It is asked about each of the host's variables for each run, so the lists are split only once.
pub(super) fn is_built_in(name: &OsStr) -> bool {
    static LISTED: LazyLock<(Vec<&str>, HashSet<&str>)> = LazyLock::new(|| {
        let patterns = built_in_variables().filter(|it| it.ends_with('*'));
        (patterns.collect(), built_in_variables().collect())
    });
    let (patterns, names) = &*LISTED;
    name.to_str().is_some_and(|name| names.contains(name))
        || patterns.iter().any(|pattern| matches(pattern, name))
}

pub(super) fn may_hold_a_login(name: &str) -> bool {
    static LISTED: LazyLock<Vec<&str>> = LazyLock::new(|| SETTINGS.split_whitespace().collect());
    LISTED.contains(&name)
}

pub(super) fn matches(pattern: &str, name: &OsStr) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => name.as_encoded_bytes().starts_with(prefix.as_bytes()),
        None => name == pattern,
    }
}
