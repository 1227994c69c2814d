import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const VCSYNC = [process.execPath, fileURLToPath(new URL('../../dist/vcsync.js', import.meta.url))];

/** Starts a program. The caller stops it, or waits for its end. */
export function start([program, ...args]: string[], input?: string) {
  const child = spawn(program!, args);
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  child.stdin.on('error', () => undefined).end(input);
  let hasEnded = false;
  const ended = once(child, 'close').then(([status]) => {
    hasEnded = true;
    return { status: status as number | null, ...output };
  });
  return {
    ended,
    stop: async () => {
      child.kill();
      return ended;
    },
    /** Waits until it has printed this. */
    printed: async (pattern: RegExp) => {
      for (;;) {
        const match = pattern.exec(output.stdout + output.stderr);
        if (match) return match;
        if (hasEnded) throw new Error(`${args.join(' ')} ended without ${pattern}:\n${output.stdout}${output.stderr}`);
        await sleep(50);
      }
    },
  };
}

/** What a program prints. Throws unless it succeeds. */
export async function run(command: string[], input?: string): Promise<string> {
  const { status, stdout, stderr } = await start(command, input).ended;
  if (status !== 0) throw new Error(`${command.join(' ')} exited ${status}:\n${stdout}${stderr}`);
  return stdout;
}

export type Kubectl = ReturnType<typeof kubectlFor>;

/** The real kubectl, in one namespace. With no kubeconfig, that of the host. */
export function kubectlFor(namespace: string, kubeconfig?: string) {
  const flags = ['--namespace', namespace, ...(kubeconfig ? ['--kubeconfig', kubeconfig] : [])];
  const command = (...args: string[]) => ['kubectl', ...flags, ...args];
  const kubectl = {
    ...{ namespace, flags, command },
    run: async (...args: string[]) => run(command(...args)),
    attempt: async (...args: string[]) => start(command(...args)).ended,
    get: async (...args: string[]): Promise<any> => JSON.parse(await kubectl.run('get', '-o', 'json', ...args)),
    list: async (...args: string[]): Promise<any[]> => (await kubectl.get(...args)).items,
    create: async (...items: object[]) =>
      run(command('create', '-f', '-'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items })),
    exec: async (pod: string, ...words: string[]) => (await kubectl.run('exec', pod, '--', ...words)).trim(),
    ready: async (...pods: string[]) => kubectl.run('wait', '--for=condition=Ready', '--timeout=240s', 'pod', ...pods),
    rolledOut: async (workload: string) => kubectl.run('rollout', 'status', '--timeout=240s', workload),
    /** The caller stops it. */
    forward: async (target: string, port: number) => {
      const process = start(command('port-forward', '--address=127.0.0.1', target, `:${port}`));
      return { stop: process.stop, port: Number((await process.printed(/Forwarding from 127.0.0.1:(\d+)/))[1]) };
    },
  };
  return kubectl;
}
