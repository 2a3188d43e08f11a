//! One of rdkafka's clients, together with its supply of tokens.

use std::{ops::Deref, sync::Arc};

use rdkafka::{
    ClientContext,
    admin::AdminClient,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    producer::{BaseProducer, Producer, ProducerContext},
    types::RDKafka,
};

use super::oauth::{Supply, Tokens};
use topicdrift_model::error::Result;

pub struct Client<T> {
    // Fields are dropped in order, and no token may be given to a client that is gone.
    _tokens: Option<Supply>,
    inner: T,
}

impl<T: Handle> Client<T> {
    pub(super) fn new(inner: T, tokens: Option<&Arc<Tokens>>) -> Result<Self> {
        // SAFETY: `inner` owns the handle, is never moved out, and is dropped after the supply.
        let supply = tokens.map(|tokens| unsafe { tokens.supply(inner.handle()) }).transpose()?;
        Ok(Self { _tokens: supply, inner })
    }
}

impl<T> Deref for Client<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

pub trait Handle {
    fn handle(&self) -> *mut RDKafka;
}

impl<C: ConsumerContext> Handle for BaseConsumer<C> {
    fn handle(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext> Handle for BaseProducer<C> {
    fn handle(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl<C: ClientContext> Handle for AdminClient<C> {
    fn handle(&self) -> *mut RDKafka {
        self.inner().native_ptr()
    }
}
