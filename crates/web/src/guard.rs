//! Any site that the operator has open can make the browser send us requests. These checks turn them away.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;

use crate::PATIENCE;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

struct Site {
    scheme: &'static str,
    hosts: Vec<String>,
}

pub(crate) fn around(router: Router, scheme: &'static str, hosts: &[String]) -> Router {
    router.layer(from_fn_with_state(Arc::new(Site { scheme, hosts: hosts.into() }), check))
}

async fn check(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match site.refusal(&request) {
        Some(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
        None => timeout(PATIENCE, next.run(request)).await.unwrap_or_else(|_| {
            (StatusCode::REQUEST_TIMEOUT, format!("The request's body did not come within {PATIENCE:?}."))
                .into_response()
        }),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Site {
    fn refusal(&self, request: &Request) -> Option<&'static str> {
        // HTTP/2 has it in the address.
        let named = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let Some(host) = named.or(request.uri().authority().cloned()).filter(|host| self.is_ours(host.host())) else {
            return Some("This page is not served under that name. Use its address, or add the name to `hosts`.");
        };
        let origin = request.headers().get(header::ORIGIN);
        let is_foreign = origin.is_some_and(|origin| *origin != format!("{}://{host}", self.scheme));
        is_foreign.then_some("Requests from another site's page are refused.")
    }

    /// Another site can point a name of its own at us, and so become our origin. It cannot do that with an address.
    /// The port is not compared, since a tunnel may change it.
    fn is_ours(&self, host: &str) -> bool {
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
    }
}
