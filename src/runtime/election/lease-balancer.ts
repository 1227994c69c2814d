/** Counts the tenants that each replica holds or has requested, to spread them evenly. */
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

  /** Whether taking this tenant would even the load. With a difference of one, it would only reverse the imbalance. */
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
