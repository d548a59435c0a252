/// The phase of [`Steps`](super::Steps) in which the saga can still roll back.
pub enum BeforePivot {}

/// The phase of [`Steps`](super::Steps) in which the saga can only go forward.
pub enum AfterPivot {}

/// Only [`BeforePivot`].
#[diagnostic::on_unimplemented(
    message = "this cannot come after the pivot, where nothing can roll back",
    label = "the saga is past its pivot here",
    note = "move it before the pivot, or send the command with `ensure`"
)]
pub trait CanRollBack {}

#[diagnostic::do_not_recommend]
impl CanRollBack for BeforePivot {}

/// Only [`AfterPivot`].
#[diagnostic::on_unimplemented(
    message = "`ensure` cannot come before the pivot",
    label = "the saga can still roll back here",
    note = "send the command with `step`, or go on with the builder that `pivot` returns"
)]
pub trait PastPivot {}

#[diagnostic::do_not_recommend]
impl PastPivot for AfterPivot {}
