// What a scenario of the exhaustive run consists of. Each case starts from empty clusters, so names can be fixed.
import type { Api } from '../../support/api.js';
import type { FaultProxy, ProxiedRequest } from '../../support/proxy.js';
import { HOST_NAMESPACE, TENANT } from '../layout.js';
import type { Side } from '../stage.js';

/** What one start of a program is given. */
export interface Launch {
  /** The path of a kubeconfig that leads through the proxy. A program must reach the clusters in no other way. */
  kubeconfig(side: Side): string;
  /** Writes a file, as JSON unless the content is a string, and returns its path. The name is its last part. */
  file(name: string, content: unknown): string;
}

/** Returns the arguments of `vcsync`. It is called again for each start. The built program runs in this process. */
export type Program = (launch: Launch, world: World) => string[] | Promise<string[]>;

/**
 * One case. Both clusters have the CRDs of ../kinds.ts. The host has `HOST_NAMESPACE`, the tenant's cluster has `red`
 * and `blue`, and each has its `default` ServiceAccount. No controller manager runs.
 */
export interface World {
  /** These two go straight to the servers, as the administrator. */
  readonly host: Api;
  readonly virtual: Api;
  /** For a rule of the scenario's own. All rules are released when the case ends. */
  readonly proxies: Record<Side, FaultProxy>;
  /** Empty at the start of each case. Cases run at the same time, so a scenario keeps its state here. */
  readonly notes: Record<string, any>;
  /** Starts one of the scenario's `programs`, unless it is running. */
  start(name: string): Promise<void>;
  /** Stops it as SIGTERM does. It is not started again. */
  stop(name: string): Promise<void>;
  /** Whether the latest start of a program has logged `caught up`. */
  hasCaughtUp(name: string): boolean;
  /** Moves the wall clock of a program an hour on, as when its machine has slept. It needs `usesProcesses`. */
  skipTime(name: string): Promise<void>;
  /** Everything that the programs and commands have printed in this case. */
  output(): string;
  /** Registers something to do when the case ends, such as closing a server. */
  onEnd(cleanUp: () => unknown): void;
}

export interface ScenarioStep {
  readonly name: string;
  /** What a user does. It is called once. */
  act?(world: World): Promise<unknown>;
  /** Run after `act`, and again after a kill or a failure under a perturbation, until it ends with status 0. */
  readonly command?: Program;
  /** Polled after `act` and `command`. It must hold however the step was perturbed. If it throws, it does not hold. */
  isDone(world: World): Promise<unknown>;
  /**
   * Whether `act` can happen now, although the step before is not done, because the program is down or its watches are
   * behind. If so, the step before is never checked, and the case may have fewer creates and deletes than the clean run.
   */
  canStartEarly?(world: World): boolean | Promise<unknown>;
  /** Set if another scenario has the cases for this step's writes and events. The first step includes the programs' start. */
  readonly hasNoCases?: boolean;
}

export interface Scenario {
  readonly name: string;
  /** Called once for many cases, which each start from the state that it leaves. It must not use `notes`. */
  install?(clusters: Pick<World, 'host' | 'virtual'>): Promise<unknown>;
  /** Called for each case, before the programs start. */
  setUp?(world: World): Promise<unknown>;
  /** Programs that keep running. All start before the first step, and each is started again after a kill. */
  readonly programs?: Record<string, Program>;
  /** Gives each start a process of its own, which costs about a second. */
  readonly usesProcesses?: boolean;
  /**
   * Stands in for controllers, beside the stand-in for the host's scheduler, kubelet, provisioner and namespace
   * controller, which always runs. It is polled, also while a program is down. Returns whether it changed anything.
   */
  tend?(world: World): Promise<boolean>;
  /** Keep them to 6 to 15 writes in all: each write costs about eight cases. */
  readonly steps: readonly ScenarioStep[];
  /** Everything that is wrong with the end state. It is polled until it is empty. `differs` of ../books.ts helps. */
  check(world: World): Promise<Iterable<string>>;
  /**
   * Asked just before a program's delete is passed on. Returns what still needs the object, if anything does. Pods,
   * PVCs and namespaces whose source lives, and whatever a live host Pod mounts, are checked for every scenario.
   */
  neededBy?(world: World, side: Side, request: ProxiedRequest): Promise<string | undefined>;
  /** Each must match an Event's `reason: message`, or a line of the output, by the end of every case. */
  readonly problems?: readonly RegExp[];
  /** None may appear in an Event or in the output. */
  readonly secrets?: readonly string[];
  /** The creates and deletes that the clean run lacks, and that the manual calls for after a step that started early. */
  extraWritesAfterEarlyStart?(world: World): readonly string[];
  /** Removes from an object's name whatever differs from run to run. UIDs and a final hash are removed afterwards. */
  stableName?(name: string, resource: string): string;
  /** Whether a write, such as `host create services team-host/x`, is for a reservation, which may repeat after a crash. */
  isReservation?(write: string): boolean;
}

/** The path of a config for `TENANT`, which mirrors nothing but what `tenant` adds. `top` has further top-level keys. */
export function configOf(launch: Launch, tenant: object, top: object = {}): string {
  const kubeconfig = launch.kubeconfig('virtual');
  return launch.file('vcsync.json', {
    apiVersion: 'vcsync.io/v1alpha1',
    kind: 'Config',
    host: { kubeconfig: launch.kubeconfig('host') },
    tenants: [{ name: TENANT, kubeconfig, hostNamespace: HOST_NAMESPACE, preset: 'none', ...tenant }],
    ...top,
  });
}

/** `vcsync run` with that config. If it sets the brake, the runner runs `vcsync resume` with the same `-c`. */
export const syncer =
  (tenant: object, top?: object): Program =>
  (launch) => ['run', '-c', configOf(launch, tenant, top)];
