//! Nothing here makes a request, or reads a file or a variable.

use super::*;

const CREDENTIALS: &str = "\u{feff}# saved on Windows\r
[default]\r
aws_access_key_id = default\r
AWS_Secret_Access_Key=default-secret\r
\r
[both] ; it is in the config file too\r
  aws_access_key_id = both\r
  aws_secret_access_key = both-secret\r
[assumed]\r
aws_access_key_id = not-used\r
";
const CONFIG: &str = "
[default]
region = default-region
[profile both]
aws_access_key_id = not-used
aws_session_token = not-used
credential_process = not-used
endpoint_url = https://profile.test
[profile  \"in config\"]
aws_access_key_id = config
aws_secret_access_key = config-secret
aws_session_token = config-token
s3 =
  region = nested
region = config-region
endpoint_url = https://profile.test
services = mine
[services mine]
s3 =
  endpoint_url = https://services.test
[unprefixed]
region = not-a-profile
[profile web]
role_arn = web-role
web_identity_token_file = /absent/token
[profile assumed]
role_arn = role
source_profile = default
[profile sso]
sso_session = work
sso_account_id = 1
[profile process]
credential_process = helper
[profile bare]
";
const KEYS: &str =
    "AWS_ACCESS_KEY_ID=env,AWS_SECRET_ACCESS_KEY=env-secret,AWS_SESSION_TOKEN=env-token";

/// `variables` are `NAME=value`, with commas between them.
fn settings(url: &str, variables: &str) -> Result<Settings, InvalidUrl> {
    let pairs = variables.split(',').filter_map(|word| word.split_once('='));
    let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    resolve(url, &variables, Some("/absent".as_ref()), |path| match path.to_str() {
        Some("/absent/.aws/credentials") => Ok(CREDENTIALS.to_owned()),
        Some("/absent/.aws/config") => Ok(CONFIG.to_owned()),
        Some("/absent/broken") => Ok("[default]\nhunter2".to_owned()),
        _ => Err(ErrorKind::NotFound.into()),
    })
}

fn values(url: &str, variables: &str, keys: &[Key]) -> String {
    let options = settings(url, variables).unwrap().options;
    keys.iter().filter_map(|key| options.get(key).cloned()).collect::<Vec<_>>().join(" ")
}

#[test]
fn credentials_come_whole_from_the_first_source_that_has_any() {
    let web = "AWS_ROLE_ARN=env-role,AWS_WEB_IDENTITY_TOKEN_FILE=/absent/token";
    for (url, variables, expected) in [
        ("s3://url:url-secret@b", KEYS, "url url-secret"),
        ("s3://b?access_key_id=url&secret_access_key=s&token=t", KEYS, "url s t"),
        ("s3://b?access_key_id=url", KEYS, "url env-secret"),
        ("s3://b?access_key_id=env", KEYS, "env env-secret env-token"),
        ("s3://url:url-secret@b", "AWS_PROFILE=undefined", "url url-secret"),
        ("s3://b?profile=both", KEYS, "both both-secret"),
        ("s3://b", &format!("{KEYS},AWS_PROFILE=sso"), "env env-secret env-token"),
        ("s3://b", web, "env-role"),
        ("s3://b", "AWS_SESSION_TOKEN=env-token", "default default-secret"),
        ("s3://b", "AWS_PROFILE=both,AWS_DEFAULT_PROFILE=sso", "both both-secret"),
        ("s3://b", "AWS_PROFILE=in config", "config config-secret config-token"),
        ("s3://b", "AWS_PROFILE=web", "web-role"),
        ("s3://b", "AWS_SHARED_CREDENTIALS_FILE=~/other", ""),
        ("s3://b?skip_signature=true", "AWS_PROFILE=sso", ""),
    ] {
        let keys = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token, Key::RoleArn];
        assert_eq!(values(url, variables, &keys), expected, "{url} {variables}");
    }
}

#[test]
fn region_and_endpoint_come_from_the_url_then_the_variables_then_the_profile() {
    let all = "AWS_PROFILE=in config,AWS_DEFAULT_REGION=second,AWS_REGION=first,\
        AWS_ENDPOINT_URL=https://any.test,AWS_ENDPOINT_URL_S3=https://s3.test";
    for (url, variables, expected) in [
        ("s3://b?region=url&endpoint=https://url.test", all, "url https://url.test"),
        ("s3://b", all, "first https://s3.test"),
        ("s3://b", "AWS_PROFILE=in config", "config-region https://services.test"),
        ("s3://b", "AWS_PROFILE=both", "https://profile.test"),
        ("s3://b", "AWS_PROFILE=both,AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=True", ""),
        ("s3://b", KEYS, "default-region"),
    ] {
        let keys = [Key::Region, Key::DefaultRegion, Key::S3Endpoint, Key::Endpoint];
        assert_eq!(values(url, variables, &keys), expected, "{url} {variables}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (variables, sign) in [
        ("AWS_PROFILE=assumed", "role_arn"),
        ("AWS_PROFILE=sso", "sso_account_id"),
        ("AWS_PROFILE=process", "credential_process"),
        ("AWS_PROFILE=unprefixed", "check AWS_PROFILE"),
        ("AWS_CONFIG_FILE=~/broken", "config file cannot be read at line 2"),
        ("AWS_PROFILE=bare,AWS_EC2_METADATA_DISABLED=true", "credentials are missing"),
        ("AWS_PROFILE=bare,AWS_CONTAINER_CREDENTIALS_FULL_URI=x", "TOKEN_FILE"),
        ("AWS_ACCESS_KEY_ID=alone", "without its secret"),
        ("AWS_ACCESS_KEY_ID=hunter2\n,AWS_SECRET_ACCESS_KEY=x", "odd character"),
    ] {
        let said =
            settings("s3://b", variables).and_then(|it| it.client()).unwrap_err().to_string();
        assert!(said.contains(sign) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn the_files_that_can_hold_credentials_are_named() {
    let paths = settings("s3://b", "AWS_PROFILE=web").unwrap().paths;
    let expected = ["/absent/.aws/credentials", "/absent/.aws/config", "/absent/token"];
    assert_eq!(paths, expected.map(PathBuf::from));
}

#[test]
fn a_bad_url_is_never_quoted() {
    let long = format!("s3://b/{}", "hunter2".repeat(200));
    for url in [
        "s3://k:hunter2/x@b/p",
        "s3://k:/hunter2@b",
        "s3://b?hunter2=1",
        "s3://b?profile=hunter2",
        "s3://b?endpoint=http://k:hunter2@h",
        "hunter2",
        &long,
    ] {
        let error = settings(url, "").and_then(|it| it.client()).unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{url}");
    }
}
