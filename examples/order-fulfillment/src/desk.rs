//! The front desk of the orders service: it places orders and steers their sagas.

use std::time::{Duration, Instant};

use amends::{
    Amends, Client, Error, Failure, HistoryEntry, Never, Outbox, Outcome, SetupError, Status,
};
use order_saga::OrderFulfillment;
use order_saga::orders::Review;
use sqlx::Any;

use crate::database::Database;
use crate::input::OrderForm;
use crate::services::orders::{self, Row};

/// How long the saga of a placed order is waited for, while its start is still in the outbox.
const APPEARS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Desk {
    db: Database,
    outbox: Outbox<Any>,
    sagas: Client<OrderFulfillment>,
}

#[derive(Debug, thiserror::Error)]
pub enum DeskError {
    #[error("there is no such order")]
    Unknown,
    #[error("an order with this id was already placed, with other content")]
    OtherContent,
    #[error("the order is too small to need a review")]
    NeedsNoReview,
    /// Every call of the desk can be repeated after this.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Saga(Error),
    #[error("{0}")]
    Database(String),
}

impl Desk {
    pub async fn open(amends: &Amends, db: Database) -> Result<Self, SetupError> {
        Ok(Self { outbox: amends.outbox(&db.pool).await?, sagas: amends.client()?, db })
    }

    /// Places an order, and says whether it is new. The row and the saga's start commit together,
    /// so no crash leaves one without the other.
    pub async fn place(&self, form: &OrderForm) -> Result<bool, DeskError> {
        let order = form.order();
        amends::check_start::<OrderFulfillment>(&order.id, &order)?;
        let mut transaction = self.db.begin().await?;
        if !orders::insert(&self.db, &mut transaction, form).await? {
            transaction.rollback().await?;
            let same = self.find(&form.id).await?.form == *form;
            return if same { Ok(false) } else { Err(DeskError::OtherContent) };
        }
        self.outbox.start::<OrderFulfillment>(&mut transaction, &order.id, &order).await?;
        transaction.commit().await?;
        Ok(true)
    }

    pub async fn find(&self, id: &str) -> Result<Row, DeskError> {
        orders::find(&self.db, id).await?.ok_or(DeskError::Unknown)
    }

    /// Gives a verdict, which the saga keeps if it is not waiting for one yet.
    pub async fn review(&self, form: &OrderForm, review: Review) -> Result<(), DeskError> {
        if !form.order().needs_review() {
            return Err(DeskError::NeedsNoReview);
        }
        once_started(|| self.sagas.signal(&form.id, &review)).await
    }

    pub async fn cancel(&self, form: &OrderForm) -> Result<(), DeskError> {
        once_started(|| self.sagas.cancel(&form.id, "the customer asked")).await
    }

    pub async fn resume(&self, form: &OrderForm) -> Result<(), DeskError> {
        once_started(|| self.sagas.resume(&form.id)).await
    }

    pub async fn status(&self, form: &OrderForm) -> Result<Status, DeskError> {
        once_started(|| self.sagas.status(&form.id)).await
    }

    pub async fn history(&self, form: &OrderForm) -> Result<Vec<HistoryEntry>, DeskError> {
        once_started(|| self.sagas.history(&form.id)).await
    }

    pub async fn outcome(&self, form: &OrderForm) -> Result<Outcome<OrderFulfillment>, DeskError> {
        once_started(|| self.sagas.outcome(&form.id)).await
    }
}

/// Makes a call on the saga of a placed order. If the orders database is not the store, the saga
/// appears a moment after the order does.
async fn once_started<T, F: Future<Output = Result<T, Error>>>(
    call: impl Fn() -> F,
) -> Result<T, DeskError> {
    let since = Instant::now();
    loop {
        match call().await {
            Err(Error::NotFound(_)) if since.elapsed() < APPEARS_WITHIN => {
                tokio::time::sleep(Duration::from_millis(5) + since.elapsed() / 2).await;
            }
            result => return Ok(result?),
        }
    }
}

impl From<Error> for DeskError {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(_) => Self::Unavailable(
                "the order is placed, but its saga is not in this store yet".into(),
            ),
            Error::Unavailable(_) | Error::ShutDown => Self::Unavailable(error.to_string()),
            Error::Transaction(error) => error.into(),
            error => Self::Saga(error),
        }
    }
}

impl From<sqlx::Error> for DeskError {
    fn from(error: sqlx::Error) -> Self {
        let message = format!("the orders database: {error}");
        match Failure::<Never>::from(error) {
            Failure::Transient(_) => Self::Unavailable(message),
            _ => Self::Database(message),
        }
    }
}
