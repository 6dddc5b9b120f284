//! The MCP server, which offers the tools to one client.
//!
//! `transport` reads and writes the messages, within the `limits`. Each tool call becomes a `call`.
//! If the gate asks about it, `approval` puts the question to the user, and `parked` keeps the call
//! for a client that answers in a later request. `client` fits names and results to known clients.

mod approval;
mod call;
mod client;
mod limits;
mod parked;
mod transport;

use std::io;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelledNotificationParam,
    ContentBlock, Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tollrun::Tier;

use crate::catalog::{Action, TOOLS};
use crate::reply::CallError;
use crate::{Definition, Reply, Tools};
use call::{Call, CallEvent};
pub use client::{Client, InvalidClient};
use limits::{Quota, READS, RUNS, Weight};
use parked::ParkedCalls;
use transport::Stdio;

/// Serves one client on this process's standard streams. When the client hangs up, it
/// [shuts the runner down](tollrun::Runner::shutdown), and returns.
///
/// The gate's questions go to the client's user, not to the runner's approver.
///
/// # Errors
/// The client did not speak MCP, or no thread could be started.
pub async fn serve_stdio(tools: Tools) -> io::Result<()> {
    serve_stdio_to(Client::Any, tools).await
}

/// Like [`serve_stdio`], with the names and the form of results that suit this client.
///
/// # Errors
/// As for [`serve_stdio`].
pub async fn serve_stdio_to(client: Client, tools: Tools) -> io::Result<()> {
    let (stdio, tools) = (Stdio::open()?, Tools { can_ask_user: true, ..tools });
    let (outbox, runner) = (stdio.outbox(), tools.runner.clone());
    let (runs, reads) = (Quota::new(RUNS), Semaphore::new(READS));
    let server = Server { client, tools, parked: ParkedCalls::default(), runs, reads };
    let serve = async {
        match Box::pin(server.serve(stdio)).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    };
    // The service does not end until its calls have, so their commands are stopped from here.
    let stop = async {
        outbox.client_gone().await;
        runner.shutdown().await;
    };
    let (ended, ()) = tokio::join!(serve, stop);
    outbox.flush().await;
    ended
}

struct Server {
    client: Client,
    tools: Tools,
    parked: ParkedCalls,
    runs: Quota,
    reads: Semaphore,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tollrun", env!("CARGO_PKG_VERSION")));
        self.client.instructions().into_iter().fold(config, ServerConfig::with_instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools.definitions().into_iter().map(|it| self.tool(it));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // A cancellation comes first, and dropping the call kills its command.
        tokio::select! {
            biased;
            () = context.ct.cancelled() => {
                Err(ErrorData::internal_error("the request was cancelled", None))
            }
            response = Box::pin(self.carry_out(request, &context)) => {
                Ok(response.unwrap_or_else(|error| result(self.client.fit(error.into()))))
            }
        }
    }

    async fn on_cancelled(
        &self,
        cancelled: CancelledNotificationParam,
        _: NotificationContext<RoleServer>,
    ) {
        if let Some(request) = cancelled.request_id {
            self.parked.withdraw(&request);
        }
    }
}

impl Server {
    async fn carry_out(
        &self,
        mut request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, CallError> {
        // Gemini CLI adds this argument to every tool, to order its own calls, and then passes it on.
        request.arguments.as_mut().map(|arguments| arguments.remove("wait_for_previous"));
        let name = self.client.tool_of(&request.name).to_owned();
        let arguments = Value::from(request.arguments.take());
        let action = TOOLS.iter().find(|tool| tool.name == name).map(|tool| tool.action);
        let _read_permit = match action {
            Some(Action::Read | Action::Grep) => self.reads.acquire().await.ok(),
            _ => None,
        };
        let mut call = if let Some(ticket) = &request.request_state {
            self.parked.resume(ticket, &name, &arguments, request.input_responses)?
        } else {
            // A request for access waits for the user as long as a command can, so it counts as one.
            let is_counted = matches!(action, Some(Action::Run | Action::RequestAccess));
            let permit = is_counted.then(|| self.permit_for_a_run(context));
            Call::start(self.tools.clone(), name, arguments, permit.transpose()?)
        };
        loop {
            match call.advance(context).await {
                CallEvent::Done(reply) => return Ok(result(self.client.fit(reply))),
                CallEvent::Asks(question) if approval::answers_by_retrying(context) => {
                    return Ok(self.parked.park(context.id.clone(), call, question).into());
                }
                CallEvent::Asks(question) => approval::ask_now(question, context).await,
            }
        }
    }

    fn permit_for_a_run(
        &self,
        context: &RequestContext<RoleServer>,
    ) -> Result<OwnedSemaphorePermit, CallError> {
        let weight = context.extensions.get().copied().unwrap_or(Weight::LEAST);
        self.runs.take(weight).ok_or_else(|| {
            format!(
                "too many commands are running or waiting for approval: the limit is {RUNS}, and \
                fewer if they are long; wait for one, or stop one with kill_command"
            )
            .into()
        })
    }

    fn tool(&self, definition: Definition) -> Tool {
        let Definition { name, description, input_schema, output_schema, is_read_only } =
            definition;
        let object = |schema: Value| Arc::new(schema.as_object().cloned().unwrap_or_default());
        let runs = matches!(name, "run_shell_command" | "send_input");
        let is_closed = self.tools.runner.policy().is_some_and(|policy| {
            policy.tier() != Tier::None
                && policy.credentials().next().is_none()
                && *policy.network() == tollrun::policy::Network::default()
        });
        let annotations = ToolAnnotations::new()
            .read_only(is_read_only)
            .destructive(!is_read_only)
            .idempotent(!runs)
            .open_world(runs && !is_closed);
        let tool = Tool::new(self.client.name_for(name), description, object(input_schema))
            .with_annotations(annotations);
        // A client refuses a result that has no structured content, if its tool has a schema for that.
        if self.client.takes_structured_content() {
            tool.with_raw_output_schema(object(output_schema))
        } else {
            tool
        }
    }
}

fn result(Reply { text, structured, is_error }: Reply) -> CallToolResponse {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    (result.structured_content, result.is_error) = (structured, Some(is_error));
    result.into()
}
