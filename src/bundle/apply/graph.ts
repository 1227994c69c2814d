import { targetKey } from '../../converge/target.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import type { KubeObject } from '../../kube/object.js';
import { crdKeyOf, type Member } from './members.js';
import { mapReferences, type Referent } from './references.js';

function referentKey({ group, kind, namespace, name }: Referent): string {
  return [group, kind, namespace ?? '', name].join('/');
}

function addTo<Key>(table: Map<Key, Set<Member>>, key: Key, member: Member): void {
  table.set(key, (table.get(key) ?? new Set<Member>()).add(member));
}

/** How the members of one bundle depend on each other. */
export class Graph {
  private readonly byKey = new Map<string, Member>();
  private readonly byReferent = new Map<string, Member>();
  private readonly referents = new Map<Member, Set<Member>>();
  private readonly referrers = new Map<Member, Set<Member>>();
  private readonly quotas = new Map<string | undefined, Set<Member>>();

  constructor(readonly members: readonly Member[]) {
    for (const member of members) {
      const { key, resource, name } = member;
      this.byKey.set(key, member);
      this.byReferent.set(referentKey({ ...resource, namespace: name.namespace, name: name.name }), member);
      if (resource.group === '' && resource.kind === 'ResourceQuota') addTo(this.quotas, name.namespace, member);
    }
    for (const member of members) {
      this.following(member, (referent) => {
        addTo(this.referents, member, referent);
        addTo(this.referrers, referent, member);
        return referent.name.name;
      });
    }
  }

  has(key: string): boolean {
    return this.byKey.has(key);
  }

  member(key: string): Member | undefined {
    return this.byKey.get(key);
  }

  namespace(name: string | undefined): Member | undefined {
    return name === undefined ? undefined : this.byKey.get(targetKey(NAMESPACES, { name }));
  }

  crdOf({ resource }: Member): Member | undefined {
    return this.byKey.get(crdKeyOf(resource));
  }

  referrersOf(member: Member): Member[] {
    return [...(this.referrers.get(member) ?? [])];
  }

  /** The members that admission may look for when this one is written. */
  needsOf(member: Member): Member[] {
    const { namespace } = member.name;
    return [
      this.namespace(namespace),
      ...(this.quotas.get(namespace) ?? []),
      ...(this.referents.get(member) ?? []),
    ].filter((needed) => needed !== undefined);
  }

  /** The member's object, with each other member that it refers to under the name that `nameOf` gives. */
  following(member: Member, nameOf: (referent: Member) => string): KubeObject {
    return mapReferences(member.object, (referent) => {
      const found =
        this.byReferent.get(referentKey(referent)) ??
        this.byReferent.get(referentKey({ ...referent, namespace: undefined }));
      return found ? nameOf(found) : referent.name;
    });
  }
}
