//! Runs an action a part at a time, and keeps its names from one part to the next.

use std::sync::Arc;

use super::Interpreter;
use crate::client::Failure;
use crate::guard::compiled::NAMED_REPLY;
use crate::guard::filters::to_json;
use crate::guard::scope::Scope;

/// An action that has more parts to send.
#[derive(Clone)]
pub struct Unfinished {
    /// The document, the action and its next part.
    next: (String, String, usize),
    scope: Arc<Scope>,
    /// A step has acknowledged the whole action.
    is_done: bool,
}

impl Interpreter {
    /// `scope` is for the first part.
    pub(super) async fn run_part(
        &mut self,
        doc: &str,
        name: &str,
        part: usize,
        scope: Arc<Scope>,
    ) -> Result<(), Failure> {
        let instance = self.instance.clone();
        let compiled = instance.program.actions.iter().find(|compiled| compiled.action.name == name);
        let compiled =
            compiled.ok_or_else(|| Failure::BadGuard(format!("the guard has no action `{name}`")))?;
        let this = (doc.to_owned(), name.to_owned(), part);
        let earlier = match self.unfinished.clone().filter(|earlier| earlier.next == this) {
            _ if part == 0 => Unfinished { next: this, scope, is_done: false },
            Some(earlier) => earlier,
            None => return Err(Failure::NoEffect("an earlier step of the action failed".to_owned())),
        };
        let mut scope = Scope::below(&earlier.scope);
        let steps = &compiled.steps[compiled.parts[part].clone()];
        let is_done = earlier.is_done || self.run_writing(steps, &mut scope).await?.is_done;
        if let Some((_, reply)) = scope.own_names().iter().rfind(|(name, _)| **name == *NAMED_REPLY) {
            let missing = |_| Failure::Unknown(format!("`reply` finds nothing in {}", self.last_reply.text));
            self.last_reply.value = to_json(reply).map_err(missing)?;
        }
        self.last_reply.is_partial = part + 1 < compiled.parts.len();
        self.unfinished =
            Some(Unfinished { next: (doc.to_owned(), name.to_owned(), part + 1), scope, is_done });
        Ok(())
    }
}
