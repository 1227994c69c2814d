/** What finding or installing a program needs from its caller. */
export interface InstallContext {
  env: NodeJS.ProcessEnv;
  /** Called with each line of progress. It is called only if something has to be installed. */
  progress?: (text: string) => void;
  signal?: AbortSignal;
}
