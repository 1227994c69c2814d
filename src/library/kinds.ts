import { runAsProcess } from '../cli/process.js';
import { parsePaths } from '../json/path.js';
import { resourceName, type KubeObject, type ObjectName, type Resource } from '../kube/object.js';
import { FROM_HOST, TO_HOST } from '../mirror/kinds/catalog.js';
import { namesAt } from '../mirror/kinds/editing.js';
import { Untranslatable } from '../mirror/untranslatable.js';
import type { KindImport, KindSync, Translate } from '../mirror/kind.js';

/** What a translation may know and do. */
export interface Translation {
  readonly tenant: string;
  /** The object that is being mirrored. */
  readonly source: KubeObject;
  /** The host's name for another of the tenant's objects. A ConfigMap or a Secret is mirrored once it is referred to. */
  readonly refer: (resource: Resource, name: ObjectName) => ObjectName;
  /** Tells the owner, by an Event, of something that was dropped. */
  readonly warn: (field: string, message: string) => void;
  /** Stops the translation, and tells the owner why. */
  readonly refuse: (field: string, reason: string) => never;
}

/** How one kind is mirrored. What it does not mention is copied as it is. Fields are paths such as `spec.ports[*].name`. */
export interface Kind {
  readonly resource: Resource;
  /** Fields that never reach the copy. */
  readonly withheld?: readonly string[];
  /** Fields that are sent at creation, and never compared. */
  readonly hostOwned?: readonly string[];
  /** Fields that hold the name of an object in the same namespace, each with that object's resource. */
  readonly references?: Readonly<Record<string, Resource>>;
  /** The rest of the translation, which must not vary between calls. Undefined where the source calls for no copy. */
  readonly translate?: (copy: KubeObject, translation: Translation) => KubeObject | undefined;
}

/** A kind takes effect where a config lists its resource in the section of the same name. */
export interface Kinds {
  readonly toHost?: readonly Kind[];
  readonly fromHost?: readonly Omit<Kind, 'references'>[];
}

function refuse(field: string, reason: string): never {
  throw new Untranslatable(field, reason);
}

function basicsOf({
  resource,
  withheld = [],
  hostOwned = [],
}: Kind): Pick<KindSync, 'resource' | 'lifecycle' | 'fields'> {
  const name = resourceName(resource);
  if ([...TO_HOST, ...FROM_HOST].some((kind) => resourceName(kind.resource) === name))
    throw new RangeError(`${name} is a built-in kind; change its copies with patches in the config`);
  return {
    resource,
    lifecycle: 'plain',
    fields: { withheld: parsePaths(...withheld), hostOwned: parsePaths(...hostOwned) },
  };
}

function adapt(translate: NonNullable<Kind['translate']>): Translate {
  return (copy, { tenant, source, refer, problems }) =>
    translate(copy, {
      tenant: tenant.name,
      source,
      refer,
      refuse,
      warn: (field, message) => problems.warn(field, message),
    });
}

function asKindSync(kind: Kind): KindSync {
  const { references, translate } = kind;
  return {
    ...basicsOf(kind),
    ...(references && { references: namesAt(references) }),
    ...(translate && { toHost: adapt(translate) }),
  };
}

function asKindImport(kind: Kind): KindImport {
  return { ...basicsOf(kind), toVirtual: kind.translate && adapt(kind.translate) };
}

/** Makes this process a `vcsync`, with every command, that knows these kinds too. It sets the exit status. */
export async function main({ toHost = [], fromHost = [] }: Kinds = {}): Promise<void> {
  await runAsProcess({ toHost: toHost.map(asKindSync), fromHost: fromHost.map(asKindImport) });
}
