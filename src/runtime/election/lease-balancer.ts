/** Which replica has, or has asked for, each tenant of this process's config. */
export class LeaseBalancer {
  private readonly owners = new Map<string, string>();
  private readonly loads = new Map<string, number>();

  constructor(readonly identity: string) {}

  setOwner(tenant: string, owner: string | undefined): void {
    this.addLoad(this.owners.get(tenant), -1);
    this.addLoad(owner, 1);
    if (owner === undefined) this.owners.delete(tenant);
    else this.owners.set(tenant, owner);
  }

  /** Whether taking this tenant from its owner would even the load. At a difference of one it would only swap it. */
  shouldRequest(tenant: string): boolean {
    return this.loadOf(this.owners.get(tenant)) - this.loadOf(this.identity) >= 2;
  }

  private loadOf(owner: string | undefined): number {
    return owner === undefined ? 0 : (this.loads.get(owner) ?? 0);
  }

  private addLoad(owner: string | undefined, step: number): void {
    if (owner === undefined) return;
    const load = this.loadOf(owner) + step;
    if (load === 0) this.loads.delete(owner);
    else this.loads.set(owner, load);
  }
}
