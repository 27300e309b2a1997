//! Requests to the server, and what tests look at in its replies.

use bytes::Bytes;
use fleet_metrics::cluster::http::{Client, ClientError};
use fleet_metrics::model::answer::warning;
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use serde_json::Value;

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub async fn send(
    client: &Client,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
) -> Result<Reply, ClientError> {
    let request = Request::builder().method(method).uri(path);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let exchange = async {
        let (head, body) = client.send(&request.body(Bytes::new()).unwrap()).await?.into_parts();
        let text = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
        Ok(Reply { code: head.status.as_u16(), headers: head.headers, text })
    };
    tokio::time::timeout(super::PATIENCE, exchange).await.expect("no reply")
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn items(&self) -> Vec<Value> {
        self.json()["items"].as_array().cloned().unwrap_or_default()
    }

    /// The items' values, in order, with spaces between.
    pub fn values(&self) -> String {
        self.items().iter().filter_map(|item| item["value"].as_str()).collect::<Vec<_>>().join(" ")
    }

    pub fn warnings(&self) -> String {
        warning::from_headers(&self.headers).join("\n")
    }

    pub fn is_whole(&self, values: &str) -> bool {
        self.values() == values && self.warnings().is_empty()
    }

    #[track_caller]
    pub fn assert_whole(&self, values: &str) {
        assert!(self.is_whole(values), "wanted {values} and no warning: {self:?}");
    }

    #[track_caller]
    pub fn assert_warned(&self, values: &str, texts: &[&str]) {
        let has_texts = texts.iter().all(|text| self.warnings().contains(text));
        assert!(
            self.values() == values && has_texts,
            "wanted {values} and a warning with {texts:?}: {self:?}"
        );
    }

    #[track_caller]
    pub fn assert_status(&self, code: u16, text: &str) {
        let status = self.json();
        let is_status = status["kind"] == "Status" && status["status"] == "Failure" && status["code"] == code;
        let has_text = status["message"].as_str().is_some_and(|message| message.contains(text));
        assert!(self.code == code && is_status && has_text, "wanted a {code} Status with {text:?}: {self:?}");
    }
}
