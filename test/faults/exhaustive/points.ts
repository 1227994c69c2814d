// Names each write and watch event by what it is, so that another run finds it again in whatever order things happen.
import type { ProxiedRequest } from '../../support/proxy.js';
import type { Side } from '../stage.js';
import type { Scenario } from './scenario.js';

/** A write or a watch event, such as `host create pods team-host/web #1`. */
export interface Point {
  readonly is: 'write' | 'event';
  readonly side: Side;
  readonly name: string;
  readonly stepIndex: number;
}

type Described = Pick<ProxiedRequest, 'verb' | 'resource' | 'subresource' | 'namespace' | 'name'>;

const UID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;
/** vcsync ends many names with a hash, which may be that of a UID. */
const HASH = /-[a-z2-7]{11}$/;

export function describe(scenario: Scenario, side: Side, what: Described): string {
  const { verb, resource = '', subresource, namespace, name = '' } = what;
  const plain = (scenario.stableName?.(name, resource) ?? name).replace(UID, 'UID').replace(HASH, '');
  const path = (...parts: (string | undefined)[]) => parts.filter(Boolean).join('/');
  // The audit log gives a namespace its own name as its namespace, except in a create.
  return `${side} ${verb} ${path(resource, subresource)} ${resource === 'namespaces' ? plain : path(namespace, plain)}`;
}

/** The points of one run, in their order. */
export class Points {
  readonly all: Point[] = [];
  /** The step that is under way. */
  stepIndex = 0;
  private readonly counts = new Map<string, number>();
  private readonly eventNames = new Map<string, string>();

  constructor(private readonly scenario: Scenario) {}

  /** Only writes that landed are counted, so a write that is sent again after a conflict keeps its name. */
  nameOfWrite(side: Side, request: ProxiedRequest): string {
    return this.nextName(describe(this.scenario, side, request));
  }

  addWrite(side: Side, request: ProxiedRequest): void {
    this.add('write', side, describe(this.scenario, side, request));
  }

  /** Returns the event's name, which is the same on every watch that shows it. */
  addEvent(side: Side, { resource }: ProxiedRequest, { type, object: { metadata } }: any): string {
    const what = describe(this.scenario, side, { verb: type, resource, ...metadata });
    const key = `${what} ${metadata.resourceVersion}`;
    if (!this.eventNames.has(key)) this.eventNames.set(key, this.add('event', side, what));
    return this.eventNames.get(key)!;
  }

  private nextName(what: string): string {
    return `${what} #${(this.counts.get(what) ?? 0) + 1}`;
  }

  private add(is: Point['is'], side: Side, what: string): string {
    const name = this.nextName(what);
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
    this.all.push({ is, side, name, stepIndex: this.stepIndex });
    return name;
  }
}
