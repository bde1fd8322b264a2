//! Your own Rust code under lostwrite. Replace the store with calls to your code, and run `cargo test`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lostwrite::{Ack, Change, Client, Failure, Harness, Model, Value, Write, async_trait};

/// Each product's stock and version.
#[derive(Clone, Default)]
struct Store(Arc<Mutex<HashMap<String, (i64, u64)>>>);

impl Store {
    async fn load(&self, id: &str) -> (i64, u64) {
        tokio::task::yield_now().await;
        self.0.lock().unwrap().get(id).copied().unwrap_or_default()
    }

    async fn save(&self, id: &str, stock: i64, version_read: u64) -> bool {
        tokio::task::yield_now().await;
        let mut products = self.0.lock().unwrap();
        let product = products.entry(id.to_owned()).or_default();
        // To see a failure, take this test out.
        if product.1 != version_read {
            return false;
        }
        *product = (stock, version_read + 1);
        true
    }
}

#[async_trait]
impl Client for Store {
    // `?` on any error means "it may have happened", which never causes a false alarm.
    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        // Under the properties model this is `Change::Patch { ts, value }`.
        let Change::Add { value: amount } = write.change else { unreachable!("the model is counter") };
        let (stock, version) = self.load(write.doc).await;
        if self.save(write.doc, stock + amount, version).await {
            Ok(Ack { saw: Some(stock), ..Ack::default() })
        } else {
            Err(Failure::Conflict("the version has changed".into()))
        }
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.load(doc).await.0.into())
    }
}

#[tokio::test]
async fn no_update_is_lost() {
    let store = Store::default();
    // Called once for each client: open a connection here.
    let connect = move || std::future::ready(Ok(store.clone()));
    let harness = Harness::new("stock", connect).model(Model::Counter).param("attempts", 10);
    harness.run().await.unwrap().assert_passed();
}
