include!("../contracts.rs");

use amends_runtime::participant::*;

struct Shop;

impl Handle<Capture> for Shop {
    type Kind = Transactional<sqlx::Any>;

    async fn handle(&self, _: Capture, _: &mut Context<'_, Self::Kind>) -> Result<(), Failure<String>> {
        Ok(())
    }
}

fn serve() {
    let _ = Participant::new(Shop).serve::<Capture>();
}
