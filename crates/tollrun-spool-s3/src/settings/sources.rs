//! Decides, as the AWS tools do, which of the URL, the variables and the profile gives each setting.
//! It reads no file and no variable itself.

use std::collections::{BTreeMap, HashMap};

use object_store::aws::AmazonS3ConfigKey as Key;

use super::invalid_url::InvalidUrl;
use super::profile::Profile;

/// The client's settings.
pub(super) type Options = HashMap<Key, String>;
/// The `AWS_*` variables that are not empty.
pub(super) type Variables = BTreeMap<String, String>;

const KEY_PAIR: [Key; 2] = [Key::AccessKeyId, Key::SecretAccessKey];
const KEYS: [Key; 3] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];
const WEB_IDENTITY: [Key; 3] = [Key::WebIdentityTokenFile, Key::RoleArn, Key::RoleSessionName];
const CONTAINER: [Key; 3] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::ContainerAuthorizationTokenFile,
];

pub(super) struct Sources<'a> {
    pub(super) url: Options,
    /// Whether the URL names the profile, which then wins over the variables, as `--profile` does.
    pub(super) url_has_profile: bool,
    pub(super) variables: &'a Variables,
    pub(super) profile: Profile,
}

impl Sources<'_> {
    pub(super) fn resolve(&self) -> Result<Options, InvalidUrl> {
        let known = |(name, value): (&String, &String)| {
            Some((name.to_ascii_lowercase().parse().ok()?, value.clone()))
        };
        let mut from_variables: Options = self.variables.iter().filter_map(known).collect();
        if let Some(token) = self.variables.get("AWS_SECURITY_TOKEN") {
            from_variables.entry(Key::Token).or_insert_with(|| token.clone());
        }
        let mut options = from_variables.clone();
        options.extend(self.url.clone());

        let first = |keys: [Key; 2], options: &Options| {
            keys.iter().find_map(|key| options.get(key)).cloned()
        };
        let regions = [Key::Region, Key::DefaultRegion];
        let region = first(regions, &self.url).or_else(|| first(regions, &from_variables));
        let region = region.or_else(|| self.profile.get("region").map(str::to_owned));

        let endpoints = [Key::S3Endpoint, Key::Endpoint];
        let from_profile = self.profile.services.get("s3.endpoint_url").map(String::as_str);
        let from_profile = from_profile.or(self.profile.get("endpoint_url")).map(str::to_owned);
        let configured = first(endpoints, &from_variables).or(from_profile);
        let configured = configured.filter(|_| !self.is_on("ignore_configured_endpoint_urls"));
        let endpoint = first(endpoints, &self.url).or(configured);

        let is_unsigned = options.get(&Key::SkipSignature).is_some_and(|it| is_true(it));
        let credentials =
            if is_unsigned { Options::new() } else { self.credentials(&from_variables, &options)? };
        let decided = [&regions[..], &endpoints, &KEYS, &WEB_IDENTITY, &CONTAINER].concat();
        options.retain(|key, _| !decided.contains(key));
        options.extend(region.map(|it| (Key::Region, it)));
        options.extend(endpoint.map(|it| (Key::Endpoint, it)));
        options.extend(credentials);
        Ok(options)
    }

    /// Chooses the credentials, which all come from one source. If there are none, the client asks
    /// the machine's metadata service. `merged` holds the variables' settings, overridden by the
    /// URL's.
    fn credentials(
        &self,
        from_variables: &Options,
        merged: &Options,
    ) -> Result<Options, InvalidUrl> {
        if has_key(&self.url) {
            // The URL may give only the key's id, and leave the secret to a variable. A session token
            // from the variables is taken only then, and only if they name the same key.
            let mut keys = only(&KEY_PAIR, merged);
            let is_whole = only(&KEY_PAIR, &self.url).len() == 2;
            let is_same_key = keys.get(&Key::AccessKeyId) == from_variables.get(&Key::AccessKeyId);
            let takes_token = !is_whole && is_same_key;
            keys.extend(only(&[Key::Token], if takes_token { merged } else { &self.url }));
            return Ok(keys);
        }
        let web_identity = only(&WEB_IDENTITY, merged);
        let has_web_identity = [Key::WebIdentityTokenFile, Key::RoleArn]
            .iter()
            .all(|key| web_identity.contains_key(key));
        if has_web_identity && self.url.contains_key(&Key::RoleArn) {
            return Ok(web_identity);
        } else if !self.url_has_profile && has_key(from_variables) {
            return Ok(only(&KEYS, merged));
        }
        if self.profile.get("web_identity_token_file").is_none() {
            self.refuse_unsupported(&["role_arn"])?;
        }
        if !self.url_has_profile && has_web_identity {
            return Ok(web_identity);
        } else if let Some(credentials) = self.credentials_from_profile()? {
            return Ok(credentials);
        }

        let container = only(&CONTAINER, merged);
        let [relative, full, token_file] = CONTAINER.map(|key| container.contains_key(&key));
        if full && !relative && !token_file {
            return Err(InvalidUrl::new(
                "AWS_CONTAINER_CREDENTIALS_FULL_URI is supported only with \
                 AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE; set that, or AWS_ACCESS_KEY_ID",
            ));
        } else if !relative && !full && self.is_on("ec2_metadata_disabled") {
            return Err(InvalidUrl::new(
                "credentials are missing, and AWS_EC2_METADATA_DISABLED rules out the machine's \
                 role; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        Ok(container)
    }

    fn credentials_from_profile(&self) -> Result<Option<Options>, InvalidUrl> {
        let profile = &self.profile;
        if profile.get("web_identity_token_file").is_some() {
            let names = ["web_identity_token_file", "role_arn", "role_session_name"];
            let values = WEB_IDENTITY.into_iter().zip(names.map(|name| profile.get(name)));
            let found: Options = values.filter_map(|(key, it)| Some((key, it?.into()))).collect();
            let lacking = InvalidUrl::new("AWS profile has a web identity but no role_arn; add it");
            return found.contains_key(&Key::RoleArn).then_some(Some(found)).ok_or(lacking);
        }
        let keys_in = |section: &BTreeMap<String, String>| {
            let token = section.get("aws_session_token").or(section.get("aws_security_token"));
            let [id, secret] =
                ["aws_access_key_id", "aws_secret_access_key"].map(|it| section.get(it));
            let values = KEYS.into_iter().zip([id, secret, token]);
            Some(values.filter_map(|(key, it)| Some((key, it?.clone()))).collect()).filter(has_key)
        };
        self.refuse_unsupported(&["sso_account_id", "sso_role_name"])?;
        if let Some(keys) = keys_in(&profile.credentials) {
            return Ok(Some(keys));
        }
        self.refuse_unsupported(&["login_session", "credential_process"])?;
        Ok(keys_in(&profile.config))
    }

    /// Fails if the profile has any of these settings. Ignoring them would make us sign requests as
    /// a different identity than the AWS tools do.
    fn refuse_unsupported(&self, names: &[&str]) -> Result<(), InvalidUrl> {
        let Some(name) = names.iter().find(|name| self.profile.get(name).is_some()) else {
            return Ok(());
        };
        Err(InvalidUrl::new(format!(
            "AWS profile gets its credentials by {name}, which is not supported; choose a profile \
             with keys, or run `eval \"$(aws configure export-credentials --format env)\"` first"
        )))
    }

    /// Whether a switch is on, by its `AWS_*` variable or else by the profile.
    fn is_on(&self, setting: &str) -> bool {
        let variable = self.variables.get(&format!("AWS_{}", setting.to_ascii_uppercase()));
        variable.map(String::as_str).or(self.profile.get(setting)).is_some_and(is_true)
    }
}

pub(super) fn has_key(options: &Options) -> bool {
    KEY_PAIR.iter().any(|key| options.contains_key(key))
}

/// Accepts the same spellings of "true" as the client does.
pub(super) fn is_true(value: &str) -> bool {
    ["true", "1", "on", "yes", "y"].iter().any(|word| word.eq_ignore_ascii_case(value))
}

fn only(keys: &[Key], options: &Options) -> Options {
    keys.iter().filter_map(|key| Some((*key, options.get(key)?.clone()))).collect()
}
