//! Why a request gets no view.

use axum::http::StatusCode;

use topicdrift_model::error::Error;

#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub why: Error,
}

impl HttpError {
    pub fn missing(cause: impl Into<String>, help: &str) -> Self {
        Self { status: StatusCode::NOT_FOUND, why: Error::new(cause, help) }
    }

    pub fn malformed(cause: impl Into<String>, help: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, why: Error::new(cause, help) }
    }
}

impl From<Error> for HttpError {
    fn from(why: Error) -> Self {
        Self { status: StatusCode::SERVICE_UNAVAILABLE, why }
    }
}
