// A Job whose Pod waits, so that a command can run restic in it.
import { listAt, type Json, type JsonObject } from '../../../json/value.js';
import { explainError } from '../../../kube/errors.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SnapshotContext } from '../context.js';
import { execInPod, streamFromPod } from '../jobs/exec.js';
import { jobFor, vcsyncContainer, type JobOptions } from '../jobs/job.js';
import { startJob } from '../jobs/run.js';
import { Restic, type Shell } from './restic.js';
import type { RepositorySettings } from './settings.js';

const CONTAINER = 'restic';
const PRIVATE_FOLDER = '/run/restic';
const HEARTBEAT_FILE = `${PRIVATE_FOLDER}/heartbeat`;
const HEARTBEAT_INTERVAL_MS = 60_000;

/**
 * Ends 5 minutes after the last heartbeat, so that a crashed command does not hold a volume until its deadline. Before
 * it ends, it interrupts restic, which then removes its lock from the repository.
 */
const WAIT_SCRIPT = `
stop() {
  pids=$(cat ${PRIVATE_FOLDER}/pids 2>/dev/null)
  for pid in $pids; do kill -INT "$pid" 2>/dev/null; done
  for pid in $pids; do while kill -0 "$pid" 2>/dev/null && [ $((tries += 1)) -lt 50 ]; do sleep 0.1; done; done
  exit "$1"
}
trap 'stop 0' TERM
touch ${HEARTBEAT_FILE}
while [ -n "$(find ${HEARTBEAT_FILE} -mmin -5)" ]; do sleep 10 & wait $!; done
echo "The vcsync command that started this Job has gone."
stop 1`;

/** restic's buffers grow with the number of cores, which Go takes from the node and not from the container's limit. */
const ENV = { TMPDIR: '/tmp', RESTIC_CACHE_DIR: '/tmp/cache', GOMAXPROCS: '2', GOMEMLIMIT: '700MiB' };

export interface ResticJobOptions extends Omit<JobOptions, 'podSpec'> {
  readonly podSpec?: JsonObject;
  /** Fields of the container. Its `volumeMounts`, like the Pod's `volumes`, are added to restic's own. */
  readonly container?: JsonObject;
}

export interface ResticSession {
  readonly restic: Restic;
  readonly stop: () => Promise<void>;
}

export function resticJob(ctx: SnapshotContext, { podSpec, container, ...options }: ResticJobOptions): KubeObject {
  const volumeMounts: Json[] = [
    { name: 'tmp', mountPath: '/tmp' },
    { name: 'private', mountPath: PRIVATE_FOLDER },
    ...listAt(container, 'volumeMounts'),
  ];
  const volumes: Json[] = [
    { name: 'tmp', emptyDir: {} },
    { name: 'private', emptyDir: { medium: 'Memory', sizeLimit: '4Mi' } },
    ...listAt(podSpec, 'volumes'),
  ];
  const env = Object.entries(ENV).map(([name, value]) => ({ name, value }));
  // In a container's command, the kubelet reads `$$` as `$`, and expands `$(NAME)`.
  const command = ['sh', '-c', WAIT_SCRIPT.replaceAll('$', () => '$$')];
  const containers = [vcsyncContainer(ctx, { ...container, name: CONTAINER, command, env, volumeMounts })];
  return jobFor(ctx, { ...options, podSpec: { ...podSpec, containers, volumes } });
}

/** Starts a Job from `resticJob`, and hands it the credentials. The caller stops it. See `Shell` for `rootFolder`. */
export async function startRestic(
  ctx: SnapshotContext,
  job: KubeObject,
  settings: RepositorySettings,
  rootFolder?: string,
): Promise<ResticSession> {
  const running = await startJob(ctx, job);
  const heartbeats = setInterval(() => {
    // If the Pod has gone, the next run of restic reports it.
    execInPod(ctx, running.pod, { container: CONTAINER, command: ['touch', HEARTBEAT_FILE] }).catch(() => undefined);
  }, HEARTBEAT_INTERVAL_MS).unref();
  const stop = async (): Promise<void> => {
    clearInterval(heartbeats);
    await running.stop();
  };
  const shell: Shell = {
    privateFolder: PRIVATE_FOLDER,
    rootFolder,
    run: (options) => streamFromPod(ctx, running.pod, { ...options, container: CONTAINER }),
  };
  return { restic: await stoppingOnError(ctx, stop, async () => Restic.setUp(shell, settings)), stop };
}

/** If `work` fails, this calls `stop` and throws the error of `work`. */
export async function stoppingOnError<Result>(
  { progress }: SnapshotContext,
  stop: () => Promise<void>,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    await stop().catch((cause: unknown) =>
      progress(`A Job could not be deleted, and will end by itself: ${explainError(cause)}`),
    );
    throw error;
  }
}
