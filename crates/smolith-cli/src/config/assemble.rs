//! Building the agent that the settings describe.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use smolith::mcp::McpClient;
use smolith::{Agent, AgentBuilder, BoxFuture, Budget, Error, Executor, Model, Prices, Result, Tool};

use super::AgentArgs;
use crate::console;

type Tools = Vec<Arc<dyn Tool>>;

/// An agent that still lacks its journal and approver, with what it needs to be kept alive.
pub struct Assembled {
    pub builder: AgentBuilder,
    /// Its tools, without its managed agents.
    pub tools: Tools,
    pub model_name: String,
    pub servers: Servers,
}

/// The MCP servers that were started for an agent.
#[derive(Default)]
pub struct Servers(Vec<McpClient>);

impl Servers {
    pub async fn close(&self) {
        futures_util::future::join_all(self.0.iter().map(McpClient::close)).await;
    }
}

impl AgentArgs {
    /// Builds the agent of [resolved](Self::resolve) settings, and says on stderr if it chose the model itself.
    pub async fn assemble(&self) -> Result<Assembled> {
        let (model_name, notice) = self.choose_model();
        let model = self.model(&model_name)?;
        notice.iter().for_each(|notice| console::note(notice));
        self.assemble_on(model, model_name).await
    }

    /// As [`assemble`](Self::assemble), with the model given. Managed agents that name none share it.
    pub async fn assemble_on(&self, model: Arc<dyn Model>, model_name: String) -> Result<Assembled> {
        let mut servers = Servers::default();
        let (builder, tools) = self.builder(model, &mut servers).await?;
        Ok(Assembled { builder, tools, model_name, servers })
    }

    fn builder<'a>(
        &'a self,
        model: Arc<dyn Model>,
        servers: &'a mut Servers,
    ) -> BoxFuture<'a, Result<(AgentBuilder, Tools)>> {
        Box::pin(async move {
            let mut tools =
                self.tool.iter().map(|name| smolith::tools::by_name(name)).collect::<Result<Vec<_>>>()?;
            for path in &self.mcp {
                let client = McpClient::from_config_file(path).await?;
                tools.extend(client.tools());
                servers.0.push(client);
            }
            let mut agent = match self.tool_calling {
                true => Agent::tool_calling(model.clone()),
                false => Agent::code(model.clone()).executor(self.executor()?).imports(&self.import),
            };
            agent = agent.tools(tools.clone()).approve_code(self.approve_code).budget(self.budget()?);
            agent = self.approve_tool.iter().fold(agent, AgentBuilder::approve_tool);
            agent = self.name.iter().fold(agent, AgentBuilder::name);
            agent = self.description.iter().fold(agent, AgentBuilder::description);
            agent = self.instructions.iter().fold(agent, AgentBuilder::instructions);
            agent = self.max_steps.into_iter().fold(agent, AgentBuilder::max_steps);
            agent = self.planning_interval.into_iter().fold(agent, AgentBuilder::planning_interval);
            agent = self.max_context_tokens.into_iter().fold(agent, AgentBuilder::max_context_tokens);
            agent = self
                .prompt_templates
                .iter()
                .fold(agent, |agent, (name, source)| agent.prompt_template(name, source));
            for managed in &self.managed_agents {
                let model =
                    managed.model.as_ref().map_or_else(|| Ok(model.clone()), |name| managed.model(name))?;
                agent = agent.managed_agent(managed.builder(model, servers).await?.0.build()?);
            }
            Ok((agent, tools))
        })
    }

    /// Where code runs, with its limits and grants.
    pub fn executor(&self) -> Result<Executor> {
        let command = self.executor_command.as_deref().map(|command| {
            shlex::split(command)
                .ok_or_else(|| Error::config("--executor-command has an unclosed quote: close it"))
        });
        let paths = |paths: &[std::path::PathBuf]| {
            json!(paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>())
        };
        let given = [
            ("read", paths(&self.allow_read)),
            ("write", paths(&self.allow_write)),
            ("network", json!(self.allow_network.then_some(true))),
            ("subprocess", json!(self.allow_subprocess.then_some(true))),
            ("timeout_seconds", json!(self.timeout_seconds)),
            ("memory_mb", json!(self.memory_mb)),
            ("python", json!(self.python.as_ref().map(|path| path.to_string_lossy()))),
            ("image", json!(self.image)),
            ("command", json!(command.transpose()?)),
        ];
        let given = given.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
        let mut options = self.executor_options.clone();
        options.extend(given.map(|(name, value)| (name.to_owned(), value)));
        let default = if self.executor_command.is_some() { "command" } else { "local" };
        Executor::from_options(self.executor.as_deref().unwrap_or(default), options.into())
    }

    fn budget(&self) -> Result<Budget> {
        let time = self.budget_seconds.map(Duration::try_from_secs_f64).transpose();
        let time = time.map_err(|_| Error::config("--budget-seconds must be a number from 0 up"))?;
        let prices = match (self.input_price, self.output_price) {
            (Some(input), Some(output)) => {
                Some(Prices::new(input, output).cached(self.cached_price.unwrap_or(input)))
            }
            (None, None) if self.budget_cost.is_none() => None,
            _ => {
                return Err(Error::config("a cost needs both prices: give --input-price and --output-price"));
            }
        };
        let mut budget = prices.into_iter().fold(Budget::new(), Budget::prices);
        budget = time.into_iter().fold(budget, Budget::time);
        budget = self.budget_tokens.into_iter().fold(budget, Budget::tokens);
        budget = self.budget_cost.into_iter().fold(budget, Budget::cost);
        Ok(self.budget_tool_calls.into_iter().fold(budget, Budget::tool_calls))
    }
}
