import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installWithConda, type CondaPackages } from '../../src/sandbox/install/conda.js';

/** The Dockerfile has the same version of restic. */
export const RESTIC: CondaPackages = {
  name: 'restic-0.18.1-rclone-1.73.3',
  packages: ['restic=0.18.1', 'rclone=1.73.3'],
  programs: ['restic', 'rclone'],
};

export type ResticServer = Awaited<ReturnType<typeof startResticServer>>;

/** Starts a real server of restic's REST protocol, which asks for a password. The caller stops it. */
export async function startResticServer(address = '127.0.0.1', flags: string[] = []) {
  const programs = await installWithConda(RESTIC, { env: process.env });
  const folder = mkdtempSync(join(tmpdir(), 'vcsync-repository-'));
  const [serverPassword, password] = [randomBytes(12).toString('hex'), randomBytes(12).toString('hex')];
  const args = ['serve', 'restic', folder, '--addr', `${address}:0`, '--config=', '--cache-objects=false', ...flags];
  const child = spawn(join(programs, 'rclone'), args, {
    env: { RCLONE_USER: 'vcsync', RCLONE_PASS: serverPassword },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(child, 'close');
  const [scheme, host] = await new Promise<string[]>((resolve, reject) => {
    let log = '';
    child.stderr.on('data', (chunk: Buffer) => {
      log = (log + chunk.toString()).slice(-4000);
      const match = /Serving restic REST API on \[?(https?):\/\/([\d.]+:\d+)\//.exec(log);
      if (match) resolve(match.slice(1));
    });
    ended.then(() => reject(new Error(`rclone ended:\n${log}`)), reject);
  });
  return {
    /** The folder that has restic. */
    programs,
    /** Holds a folder for each repository. */
    folder,
    /** What must appear in no output. */
    credentials: [serverPassword, password],
    /** The data of a repository Secret. */
    variables: (repository = 'snapshots'): Record<string, string> => ({
      RESTIC_REPOSITORY: `rest:${scheme}://vcsync:${serverPassword}@${host}/${repository}/`,
      RESTIC_PASSWORD: password,
    }),
    async stop() {
      child.kill('SIGKILL');
      await ended;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
