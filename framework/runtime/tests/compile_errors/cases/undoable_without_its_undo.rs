include!("../contracts.rs");

use amends_runtime::participant::*;

struct Shop;

impl Handle<Reserve> for Shop {
    type Kind = NoInbox;

    async fn handle(&self, _: Reserve, _: &mut Context<'_, Self::Kind>) -> Result<(), Failure<String>> {
        Ok(())
    }
}

fn serve() {
    let _ = Participant::new(Shop).serve::<Reserve>();
}
