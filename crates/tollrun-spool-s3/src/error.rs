//! Words the S3 client's errors for the user, with a remedy and without secrets.

use object_store::Error;
use tollrun_spool::SpoolError;

/// The client reports a refused listing or deletion as a generic error, so only the text tells.
pub(crate) fn is_forbidden(error: &Error) -> bool {
    matches!(error, Error::PermissionDenied { .. }) || error.to_string().contains("403 Forbidden")
}

/// The body of S3's response can echo a session token, and the client's error quotes that body. So
/// only the error code is kept, and the client's error is deliberately not the source of this one.
#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
pub(crate) fn with_remedy(error: Error) -> SpoolError {
    let text = error.to_string();
    let (said, body) = text.split_once('<').unwrap_or((&text, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    let remedy = match error {
        Error::NotFound { .. } => "that the bucket exists",
        _ if is_forbidden(&error) => {
            "the keys, and that they have s3:ListBucket on the bucket, and s3:GetObject, \
             s3:PutObject and s3:DeleteObject below the prefix"
        }
        _ if code.is_some() => "the keys, their rights, and the spool's URL",
        _ => "that the store can be reached, and the spool's URL",
    };
    SpoolError::backend(format!("{said}{}; check {remedy}", code.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_keeps_the_code_of_its_answer_and_no_token() {
        let source =
            "400: <?xml?><Error><Code>ExpiredToken</Code><Token-0>hunter2</Token-0>".into();
        let said = super::with_remedy(super::Error::Generic { store: "S3", source }).to_string();
        assert!(said.contains("400: ExpiredToken; check the keys") && !said.contains("hunter2"));
    }
}
