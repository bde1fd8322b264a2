//! The Rust API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lostwrite::internal::merge;
use lostwrite::{Ack, AnomalyKind, Change, Client, Failure, Harness, Value, Write, async_trait};

use crate::support::{Folder, cells};

#[path = "../../examples/starters/client.rs"]
mod starter;

#[derive(Clone, Default)]
struct LastArrivalWins(Arc<Mutex<HashMap<String, Value>>>);

#[async_trait]
impl Client for LastArrivalWins {
    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let Change::Patch { value, .. } = write.change else { unreachable!() };
        merge(self.0.lock().unwrap().entry(write.doc.to_owned()).or_default(), value);
        Ok(Ack::default())
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.0.lock().unwrap().get(doc).cloned().unwrap_or_default())
    }
}

fn harness(folder: &Folder) -> Harness {
    let store = LastArrivalWins::default();
    Harness::new("devices", move || std::future::ready(Ok(store.clone()))).out(folder.path())
}

#[tokio::test]
async fn a_violation_is_shrunk_and_reported() {
    let folder = Folder::new();
    let report = harness(&folder).workload("same-keys").seed(7).run().await.unwrap();
    assert!(!report.passed() && report.found(AnomalyKind::StaleValue));
    assert!(report.to_string().contains("FAIL  devices · same-keys · rust"), "{report}");
    assert_eq!(cells(&folder.read("summary.json"))[0]["counterexamples"][0]["writes"], 2);
    assert!(folder.read("report.html").contains("stale-value"));

    let (saved, again) = (folder.join("cells/1/counterexample-1.json"), Folder::new());
    let report = harness(&again).workload("disjoint").replay(saved.to_str().unwrap()).run().await.unwrap();
    assert!(report.found(AnomalyKind::StaleValue), "{report}");
}

#[tokio::test]
async fn code_that_works_in_memory_can_pass() {
    harness(&Folder::new()).workload("disjoint").run().await.unwrap().assert_passed();
}

#[tokio::test]
#[should_panic = "the pool is closed"]
async fn code_that_cannot_connect_is_no_pass() {
    let connect = || async { Err::<LastArrivalWins, _>(std::io::Error::other("the pool is closed").into()) };
    Harness::new("devices", connect).out(Folder::new().path()).run().await.unwrap().assert_passed();
}

#[tokio::test]
async fn a_misspelt_setting_is_an_error() {
    let error = harness(&Folder::new()).param("atempts", 3).run().await.unwrap_err();
    assert!(error.to_string().contains("did you mean `attempts`"), "{error}");
}
