// An etcd for each cluster of a run, whose files can be backed up and put back. Every key then has the revision that it
// had at the backup, as after `etcdutl snapshot restore`.
import { cpSync, readFileSync, renameSync, rmSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { startControlPlane, type ClusterOptions } from '../../src/sandbox/control-plane.js';
import { startEtcd } from '../../src/sandbox/etcd.js';
import { untilReady, type SpawnOptions } from '../../src/sandbox/process.js';
import { findPrograms, type Programs } from '../../src/sandbox/programs.js';
import { Workspace } from '../../src/sandbox/workspace.js';
import type { Side } from './stage.js';

export type RestorableEtcds = Awaited<ReturnType<typeof startRestorableEtcds>>;

const PARALLEL_WRITES = 32;

const valueOf = (flags: readonly string[], name: string) =>
  flags.find((flag) => flag.startsWith(`--${name}=`))!.slice(name.length + 3);

/** Remembers how the last process was started, so that it can be started again. */
class RecordingWorkspace extends Workspace {
  lastSpawned: SpawnOptions | undefined;

  override spawn(options: SpawnOptions) {
    this.lastSpawned = options;
    return super.spawn(options);
  }
}

/** Returns a function that raises etcd's revision by one, with a write that no API server sees, and returns it. */
function revisionRaiser(clientFlags: readonly string[]) {
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((name) => readFileSync(valueOf(clientFlags, `etcd-${name}file`)));
  const agent = new https.Agent({ keepAlive: true, maxSockets: PARALLEL_WRITES, ca, cert, key });
  return async () => {
    const answer: any = await new Promise((resolve, reject) => {
      https
        .request(`${valueOf(clientFlags, 'etcd-servers')}/v3/kv/put`, { agent, method: 'POST' })
        .on('response', (response) => resolve(json(response)))
        .on('error', reject)
        .end(JSON.stringify({ key: btoa('/unused') }));
    });
    if (!answer.header) throw new Error(`etcd refused a write: ${JSON.stringify(answer)}`);
    return Number(answer.header.revision);
  };
}

async function startRestorableEtcd(workspace: RecordingWorkspace, programs: Programs) {
  const etcd = await startEtcd(workspace, programs.etcd);
  const command = workspace.lastSpawned!;
  const dataDirectory = join(workspace.stateDirectory, valueOf(command.args, 'data-dir'));
  const backupDirectory = `${dataDirectory}-backup`;
  const raiseByOne = revisionRaiser(etcd.clientFlags);
  const raiseRevision = async (count: number) => Promise.all(Array.from({ length: count }, raiseByOne));
  let running = etcd.process;
  let highestRevision = 0;
  return {
    raiseRevision,
    compact: async () => etcd.compact(),
    // A server that has crashed fails the suite's next request.
    addCluster: async (options: ClusterOptions) =>
      startControlPlane({ workspace, etcd, programs, onCrash: () => undefined }, options),
    /** etcd is paused meanwhile, so the files are as a crash would leave them. */
    backUp() {
      process.kill(running.pid!, 'SIGSTOP');
      try {
        cpSync(dataDirectory, backupDirectory, { recursive: true, filter: (path) => !path.endsWith('.tmp') });
      } finally {
        process.kill(running.pid!, 'SIGCONT');
      }
    },
    /**
     * Stop the API server first. A bump does what `--bump-revision --mark-compacted` does: the revision passes every
     * earlier one, and the history is dropped.
     */
    async restore({ bumpsRevision }: { bumpsRevision: boolean }) {
      highestRevision = Math.max(highestRevision, await raiseByOne());
      await running.stop();
      rmSync(dataDirectory, { recursive: true });
      renameSync(backupDirectory, dataDirectory);
      running = workspace.spawn(command);
      await untilReady(running, async () => raiseByOne().then(Boolean, () => false), workspace.signal);
      if (!bumpsRevision) return;
      await raiseRevision(highestRevision - (await raiseByOne()) + 2);
      await etcd.compact();
    },
  };
}

export async function startRestorableEtcds() {
  const programs = await findPrograms({ env: process.env });
  const workspaces = [new RecordingWorkspace(), new RecordingWorkspace()] as const;
  const stop = async () => Promise.all(workspaces.map(async (workspace) => workspace.close()));
  const [host, virtual] = await Promise.all([
    startRestorableEtcd(workspaces[0], programs),
    startRestorableEtcd(workspaces[1], programs),
  ]).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const bySide = { host, virtual };
  return {
    ...bySide,
    /** The cluster's name is its side. */
    addCluster: async (options: ClusterOptions) => bySide[options.name as Side].addCluster(options),
    stop,
  };
}
