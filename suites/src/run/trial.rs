//! Finds out whether an install starts and which samples work, and judges no deletion.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use orphanproof_harness::config::Config;
use orphanproof_harness::controllers::build::BuildLog;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::os::machine;
use orphanproof_harness::{Error, Result};
use parking_lot::Mutex;

use super::dispatch::Work;
use super::worker::Worker;
use super::{Options, planning, prepare, runner};
use crate::case::{Briefing, Case, Flow};
use crate::cluster::Setup;
use crate::journal::Journal;
use crate::model::Model;
use crate::plan::Variant;
use crate::scenarios::Scenario;
use crate::verdict;

const SCENARIO: Scenario = Scenario::new("try", "Create the owner, and let it settle.", |case| Box::pin(create(case)));

/// What [`try_samples`] has seen.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Trial {
    /// For each sample, in order. `None` if its turn never came.
    pub samples: Vec<Option<SampleTrial>>,
    /// Why no controller started.
    pub error: Option<Error>,
    /// The API version and the resource of each request for a kind that the cluster does not serve.
    pub unserved: BTreeSet<(String, String)>,
    /// What the controllers have printed, with no Secret in it.
    pub log: String,
}

/// What the operator did for one sample.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SampleTrial {
    /// Why no case of it could pass, as in a case's `reason`. `None` if it works.
    pub trouble: Option<String>,
    /// The objects that the operator made for it, or added to.
    pub footprint: Vec<ObjectRef>,
    /// The objects that the operator asked for in vain, and that nobody made.
    pub missing: Vec<ObjectRef>,
}

/// Creates each sample once on a local cluster, several side by side. What was seen before a cancellation is returned.
pub async fn try_samples(config: &Config, options: &Options) -> Trial {
    let trial = Mutex::new(Trial { samples: vec![None; config.samples.len()], ..Trial::default() });
    let work = async {
        let setup = Arc::new(prepare(config, options).await?);
        setup.prepare_local(&BuildLog::new()?).await?;
        let queue = Mutex::new(Vec::from_iter((0..config.samples.len()).rev()));
        let clusters = config.samples.len().min(2 * machine::cores());
        let ends = join_all((0..clusters).map(|_| serve(&setup, options, &queue, &trial))).await;
        ends.into_iter().reduce(Result::or).unwrap_or(Ok(()))
    };
    let ended = options.cancel.run_until_cancelled(Box::pin(work)).await;
    let trial = trial.into_inner();
    Trial { error: ended.and_then(Result::err).filter(|_| trial.samples.iter().all(Option::is_none)), ..trial }
}

async fn create(case: &mut Case<'_>) -> Flow {
    case.create_owner().await.map(drop)
}

/// A sample that breaks its cluster leaves the others to a new one.
async fn serve(setup: &Arc<Setup>, options: &Options, queue: &Mutex<Vec<usize>>, trial: &Mutex<Trial>) -> Result<()> {
    while !queue.lock().is_empty() {
        let mut slot = [Some(Worker::open(Arc::clone(setup)).await?)];
        let [Some(worker)] = &mut slot else { break };
        let started = worker.session.prepare().await;
        let mut ended = started.clone().map_err(|error| (None, error));
        while let Some(index) = ended.as_ref().ok().and_then(|()| queue.lock().pop()) {
            let tried = try_one(worker, setup, options, index).await;
            ended = tried.map(|journal| read(&journal, index, &mut trial.lock())).map_err(|error| (Some(index), error));
        }
        let logs = worker.logs().await?;
        let unserved = unserved(&Model::of(&worker.session.journal_as_is()));
        trial.lock().log.extend(logs.into_iter().map(|(_, text)| text));
        trial.lock().unserved.extend(unserved);
        if let Err((index, error)) = ended {
            let error = runner::explain(&slot, error).await;
            let trouble = Some(error.to_string());
            trial.lock().samples[index.ok_or(error)?] = Some(SampleTrial { trouble, ..SampleTrial::default() });
        }
    }
    Ok(())
}

async fn try_one(worker: &mut Worker, setup: &Setup, options: &Options, index: usize) -> Result<Journal> {
    let (samples, variant) = (&setup.config.samples, Variant::default());
    options.tell_step(format!("trying {}, sample {} of {}", samples[index].name, index + 1, samples.len()));
    let planned = planning::case(&setup.config, &SCENARIO, &samples[index], Ok(variant.clone()));
    Ok(worker.run(&planned, &variant, &Briefing::empty(&|event| options.tell(event))).await?.lifecycle.journal)
}

fn read(journal: &Journal, index: usize, trial: &mut Trial) {
    let model = Model::of(journal);
    let additions = model.attribution.additions.iter().filter(|addition| addition.owner.is_some());
    let objects = model.footprint().map(|(history, _)| history).chain(additions.map(|it| &model.objects[it.object]));
    trial.unserved.extend(unserved(&model));
    trial.samples[index] = Some(SampleTrial {
        trouble: verdict::doubt(&model),
        footprint: objects.map(|history| history.name.clone()).collect(),
        missing: model.missing_objects(0..model.end()),
    });
}

fn unserved(model: &Model) -> Vec<(String, String)> {
    let requests = model.unserved_requests(0..model.end());
    requests.map(|request| (request.api_version.clone(), request.resource.clone())).collect()
}
