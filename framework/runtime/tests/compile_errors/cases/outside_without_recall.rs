include!("../contracts.rs");

use amends_runtime::participant::*;

struct Shop;

impl Handle<Capture> for Shop {
    type Kind = Outside;

    async fn handle(&self, _: Capture, _: &mut Context<'_, Self::Kind>) -> Result<(), Failure<String>> {
        Ok(())
    }
}

fn serve(shop: Participant<Shop, impl amends_runtime::port::Inbox>) {
    let _ = shop.serve::<Capture>();
}
