//! The HTTP API of the orders service.

use amends::{Error, Status};
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use order_saga::orders::Review;
use serde_json::{Value, json};

use crate::desk::{Desk, DeskError};
use crate::input::OrderForm;

pub fn router(desk: Desk) -> Router {
    Router::new()
        .route("/orders", post(place))
        .route("/orders/{id}", get(look_up))
        .route("/orders/{id}/review", post(review))
        .route("/orders/{id}/cancel", post(cancel))
        .with_state(desk)
}

async fn place(
    State(desk): State<Desk>,
    form: Result<Json<OrderForm>, JsonRejection>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let Json(form) = form?;
    let status = if desk.place(&form).await? { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(json!({ "id": form.id }))))
}

async fn look_up(State(desk): State<Desk>, Path(id): Path<String>) -> Result<Json<Value>, Problem> {
    let form = desk.find(&id).await?.form;
    let status = desk.status(&form).await?;
    let reason = match &status {
        // The row is read again, because it may have been settled since.
        Status::Compensated => desk.find(&id).await?.reason,
        status => status.reason().map(str::to_owned),
    };
    let history: Vec<_> = desk.history(&form).await?.iter().map(ToString::to_string).collect();
    Ok(Json(json!({ "id": id, "status": status.name(), "reason": reason, "history": history })))
}

async fn review(
    State(desk): State<Desk>,
    Path(id): Path<String>,
    review: Result<Json<Review>, JsonRejection>,
) -> Result<StatusCode, Problem> {
    let Json(review) = review?;
    desk.review(&desk.find(&id).await?.form, review).await?;
    Ok(StatusCode::ACCEPTED)
}

async fn cancel(State(desk): State<Desk>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    desk.cancel(&desk.find(&id).await?.form).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Why a request was not carried out.
struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<DeskError> for Problem {
    fn from(error: DeskError) -> Self {
        let status = match &error {
            DeskError::Unknown => StatusCode::NOT_FOUND,
            DeskError::OtherContent
            | DeskError::NeedsNoReview
            | DeskError::Saga(Error::Refused { .. }) => StatusCode::CONFLICT,
            DeskError::Saga(Error::Key(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            DeskError::Saga(Error::Payload(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            DeskError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            DeskError::Saga(_) | DeskError::Database(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}
