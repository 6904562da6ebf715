// SPDX-License-Identifier: GPL-2.0

//! The job that a process is part of, as its cgroup tells.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Slurm,
    Kubernetes,
}

#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct Job {
    pub scheduler: Scheduler,
    /// Slurm's job ID, or the pod's UID.
    pub id: String,
}

fn slurm(part: &str) -> Option<String> {
    let id = part.strip_prefix("job_")?;
    (!id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())).then(|| id.into())
}

/// `podUID` under the cgroupfs driver, and `kubepods-CLASS-podUID.slice` under systemd.
fn pod(part: &str) -> Option<String> {
    let name = part.strip_suffix(".slice").unwrap_or(part);
    let uid = name.rsplit_once("pod")?.1.replace('_', "-");
    let is_uid = uid.len() >= 32 && uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uid.then_some(uid)
}

impl Job {
    /// A Slurm job within a pod counts as that job.
    pub fn of_cgroup(path: &str) -> Option<Self> {
        let below = |mark: &'static str| path.split('/').skip_while(move |p| !p.contains(mark));
        let of = |scheduler| move |id| Self { scheduler, id };
        let in_slurm = below("slurm").find_map(slurm).map(of(Scheduler::Slurm));
        in_slurm.or_else(|| (below("kubepods").find_map(pod)).map(of(Scheduler::Kubernetes)))
    }

    /// Whether a process with this cgroup is part of the job `id`.
    pub fn includes(id: &str, cgroup: Option<&str>) -> bool {
        (cgroup.and_then(Self::of_cgroup)).is_some_and(|job| job.id.eq_ignore_ascii_case(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_gives_its_job() {
        const UID: &str = "0f3c9a2e-77b1-4c5d-9e10-aa55bb66cc77";
        let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        for (path, id) in [
            (
                "/system.slice/slurmstepd.scope/job_4711/step_0/user/task_3",
                Some("4711"),
            ),
            (
                "/system.slice/n01_slurmstepd.scope/job_7/step_batch",
                Some("7"),
            ),
            ("/slurm/uid_1000/job_12/step_0", Some("12")),
            (
                &format!("/kubepods.slice/kubepods-burstable.slice/{slice}/cri-1.scope"),
                Some(UID),
            ),
            (&format!("/kubepods/besteffort/pod{UID}/abc"), Some(UID)),
            (
                &format!("/kubepods/pod{UID}/slurmstepd.scope/job_9"),
                Some("9"),
            ),
            ("/system.slice/slurmd.service", None),
            ("/user.slice/job_5", None),
            ("/kubepods.slice", None),
        ] {
            assert_eq!(
                Job::of_cgroup(path).map(|job| job.id).as_deref(),
                id,
                "{path}"
            );
        }
    }
}
