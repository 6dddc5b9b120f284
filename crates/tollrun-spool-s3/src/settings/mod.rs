//! Reads a store's URL, and the variables and files that complete it.
//!
//! No message quotes any of them, because a mistyped key can end up in any part.

mod invalid_url;
mod profile;
mod sources;

use std::io::{self, ErrorKind};
use std::path::{self, PathBuf};
use std::time::Duration;
use std::{env, fs};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{BackoffConfig, RetryConfig};
use percent_encoding::percent_decode_str;
use url::Url;

pub use invalid_url::InvalidUrl;
use profile::{BadLine, Profile};
use sources::{Options, Sources, Variables, has_key, is_true};

/// S3 allows names of 1,024 bytes, and a key and its block's number take up to 150.
const MAX_PREFIX_BYTES: usize = 850;
/// How long a failed request is tried again. It is shorter than a runner's usual timeout for a
/// plug-in, so that the user sees the cause and not just a timeout.
pub(crate) const RETRY_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Settings {
    options: Options,
    pub(crate) prefix: Path,
    /// The files that hold credentials, or would.
    pub(crate) paths: Vec<PathBuf>,
}

struct ParsedUrl {
    options: Options,
    prefix: Path,
    profile: Option<String>,
}

pub(crate) fn read(url: &str) -> Result<Settings, InvalidUrl> {
    let variables = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
    let read_file = |path: &path::Path| Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned());
    resolve(url, &variables.collect(), env::home_dir().as_deref(), read_file)
}

/// Takes the variables and the file system as arguments, so that tests can supply their own.
fn resolve(
    url: &str,
    variables: &Variables,
    home: Option<&path::Path>,
    read_file: impl Fn(&path::Path) -> io::Result<String>,
) -> Result<Settings, InvalidUrl> {
    let ParsedUrl { options: url, prefix, profile: url_profile } = parse(url)?;
    let file = |variable: &str, default: &str| {
        let path = variables.get(variable).map_or(default, String::as_str);
        path.strip_prefix("~/").map_or(Some(path.into()), |rest| home.map(|home| home.join(rest)))
    };
    let credentials = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
    let config = file("AWS_CONFIG_FILE", "~/.aws/config");
    let named = url_profile.as_ref().or(variables.get("AWS_PROFILE"));
    let named = named.or(variables.get("AWS_DEFAULT_PROFILE"));

    // A URL with its own keys takes nothing from a profile that it does not name. The profile's
    // endpoint may be another service's altogether.
    let profile = if has_key(&url) && url_profile.is_none() {
        Profile::default()
    } else {
        let text = |name: &str, path: Option<&path::Path>| match path.map(&read_file) {
            Some(Err(error)) if !counts_as_absent(&error, named) => Err(InvalidUrl::new(format!(
                "AWS {name} file cannot be read: {error}; mend that, or put the keys in the URL"
            ))),
            text => Ok(text.and_then(Result::ok).unwrap_or_default()),
        };
        let texts =
            [text("credentials", credentials.as_deref())?, text("config", config.as_deref())?];
        read_profile(named.map(String::as_str), &texts)?
    };
    let options =
        Sources { url, url_has_profile: url_profile.is_some(), variables, profile }.resolve()?;

    let tokens = [Key::WebIdentityTokenFile, Key::ContainerAuthorizationTokenFile];
    let tokens = tokens.iter().filter_map(|key| options.get(key).map(PathBuf::from));
    // A runner hides these paths from commands. `/dev/null` is a usual way to name no file, and
    // must not be hidden.
    let paths = credentials.into_iter().chain(config).chain(tokens);
    let paths = paths.filter(|path| path.is_file() || !path.exists());
    let paths = paths.filter_map(|it| path::absolute(it).ok()).collect();
    Ok(Settings { options, prefix, paths })
}

/// A service's account often has a `HOME` that it may not enter. That is no error unless a profile
/// was asked for.
fn counts_as_absent(error: &io::Error, named_profile: Option<&String>) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || error.kind() == ErrorKind::PermissionDenied && named_profile.is_none()
}

fn read_profile(
    named: Option<&str>,
    [credentials, config]: &[String; 2],
) -> Result<Profile, InvalidUrl> {
    let name = named.unwrap_or("default");
    let profile =
        Profile::read(name, credentials, config).map_err(|BadLine { file, number }| {
            InvalidUrl::new(format!(
                "AWS {file} file cannot be read at line {number}; mend that line"
            ))
        })?;
    if name != "default" && !profile.exists {
        return Err(InvalidUrl::new(
            "AWS profile is in neither the credentials file nor the config file; check AWS_PROFILE, \
             or the URL's profile",
        ));
    }
    Ok(profile)
}

fn parse(url: &str) -> Result<ParsedUrl, InvalidUrl> {
    let unreadable = || {
        InvalidUrl::new(
            "URL cannot be read; write s3://bucket/prefix, with any / or ? in a key percent-encoded",
        )
    };
    let url = Url::parse(url).ok().filter(|url| url.scheme() == "s3" && url.port().is_none());
    let url = url.filter(|url| !url.path().contains('@')).ok_or_else(unreadable)?;
    let prefix = Path::from_url_path(url.path()).map_err(|_| unreadable())?;
    if prefix.as_ref().len() > MAX_PREFIX_BYTES {
        return Err(InvalidUrl::new("URL has a prefix of over 850 bytes; shorten it"));
    }

    let bucket = url.host_str().ok_or_else(unreadable)?;
    let (mut options, mut profile) = (Options::from([(Key::Bucket, bucket.to_owned())]), None);
    if let Some(secret) = url.password() {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        options.insert(Key::AccessKeyId, decoded(url.username()));
        options.insert(Key::SecretAccessKey, decoded(secret));
    }
    for (name, value) in url.query_pairs() {
        let unknown =
            "URL has an unknown parameter; the usual ones are endpoint, region and profile";
        if name == "profile" {
            profile = Some(value.into_owned());
        } else {
            options.insert(name.parse().map_err(|_| InvalidUrl::new(unknown))?, value.into_owned());
        }
    }
    Ok(ParsedUrl { options, prefix, profile })
}

impl Settings {
    /// Builds the S3 client. This makes no request.
    pub(crate) fn client(&self) -> Result<AmazonS3, InvalidUrl> {
        let backoff =
            BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 100, retry_timeout: RETRY_TIMEOUT };
        let mut builder = AmazonS3Builder::new().with_retry(retry);
        for (key, value) in &self.options {
            builder = builder.with_config(*key, value);
        }
        if let Some(endpoint) = self.options.get(&Key::Endpoint) {
            // The client's errors quote the endpoint, so it must not hold a password.
            let endpoint =
                Url::parse(endpoint).ok().filter(|it| it.has_host() && it.password().is_none());
            let bad = || InvalidUrl::new("endpoint is bad; write https://host, with no key");
            builder = builder.with_allow_http(endpoint.ok_or_else(bad)?.scheme() == "http");
        }
        // The client panics on text that cannot be a header.
        let headers = [Key::AccessKeyId, Key::Token, Key::Region];
        let mut headers = headers.iter().filter_map(|key| self.options.get(key));
        if headers.any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(InvalidUrl::new(
                "key, token or region has a space or an odd character; remove it, and any comment \
                 on its line",
            ));
        }
        builder.build().map_err(|_| {
            InvalidUrl::new(
                "URL, the AWS_* variables or the profile have a bad value, or a key without its secret",
            )
        })
    }

    /// A directory bucket lists its objects in no order.
    pub(crate) fn lists_in_order(&self) -> bool {
        !self.options.get(&Key::S3Express).is_some_and(|it| is_true(it))
    }
}

#[cfg(test)]
mod tests;
