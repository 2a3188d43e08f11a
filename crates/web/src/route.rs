//! The address of each view, which is the same for the page and, after `API`, for its JSON.

use std::fmt;

use percent_encoding::percent_decode_str;

use super::refusal::HttpError;
use topicdrift_model::{FieldId, Part, url_escaped};

pub const API: &str = "/api/v1";

#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    Incidents,
    Incident(String),
    /// Those whose name or state has each word of this.
    Topics(String),
    Topic(String),
    /// The path is in the query, where no browser or proxy tidies its dots and slashes.
    Field(String, FieldId),
}

impl Route {
    pub fn parse(path: &str, query: &str) -> Result<Self, HttpError> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let parameter = |name: &str| {
            let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| decoded(&value.replace('+', " ")))
        };
        Ok(match path.split('/').filter(|step| !step.is_empty()).collect::<Vec<_>>()[..] {
            [] | ["incidents"] => Self::Incidents,
            ["incidents", id] => Self::Incident(decoded(id)),
            ["topics"] => Self::Topics(parameter("q").unwrap_or_default()),
            ["topics", topic] => Self::Topic(decoded(topic)),
            ["topics", topic, "field"] => {
                let help = "end the address with ?path=PATH, and for a key or a header &part=key or &part=headers";
                let name = parameter("part");
                let part = Part::ALL.into_iter().find(|part| name.as_ref().is_none_or(|name| name == part.name()));
                let part = part.ok_or_else(|| HttpError::malformed("there is no such part of a record", help))?;
                let path =
                    parameter("path").unwrap_or_default().parse().map_err(|why| HttpError::malformed(why, help))?;
                Self::Field(decoded(topic), FieldId { part, path })
            }
            _ => return Err(HttpError::missing("there is no such page", "start from /incidents or /topics")),
        })
    }
}

/// Without the first slash, so that links work behind a proxy that adds a prefix.
impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incidents => out.write_str("incidents"),
            Self::Incident(id) => write!(out, "incidents/{}", url_escaped(id)),
            Self::Topics(search) if search.is_empty() => out.write_str("topics"),
            Self::Topics(search) => write!(out, "topics?q={}", url_escaped(search)),
            Self::Topic(topic) => write!(out, "topics/{}", url_escaped(topic)),
            Self::Field(topic, FieldId { part, path }) => {
                write!(out, "topics/{}/field?path={}", url_escaped(topic), url_escaped(path.as_str()))?;
                if *part == Part::Value { Ok(()) } else { write!(out, "&part={}", part.name()) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_leads_back_to_its_view() {
        let odd = "a/../b?c=d&e #+%41 é<";
        let field = FieldId { part: Part::Headers, path: format!("[{odd:?}][].*").parse().unwrap() };
        let routes = [
            Route::Incidents,
            Route::Incident(odd.into()),
            Route::Topics(odd.into()),
            Route::Topic(odd.into()),
            Route::Field(odd.into(), field),
        ];
        for route in routes {
            let address = route.to_string();
            let (path, query) = address.split_once('?').unwrap_or((&address, ""));
            assert_eq!(Route::parse(path, query).unwrap(), route, "{address}");
        }
        let status = |path, query| Route::parse(path, query).unwrap_err().status.as_u16();
        let refused = [("/topics/a/field", ""), ("/topics/a/field", "path=a&part=body"), ("/topics/a/b", "")];
        assert_eq!(refused.map(|(path, query)| status(path, query)), [400, 400, 404]);
    }
}
