// What the server sends: see work.py, tally.py and studio.py.

type Point = [x: number, y: number];
type Box = [left: number, top: number, right: number, bottom: number];
type Place = [drawing: number, page: number];
type Verdict = "unchecked" | "right" | "wrong" | "example";

interface Match {
  corners: [Point, Point, Point, Point];
  confidence: number;
  angle: number;
  scale: number;
  mirrored: boolean;
  tag: string;
}

interface Entry {
  class_id: number;
  match: Match;
  verdict: Verdict;
  rivals?: number[];
}

interface Stroke {
  width: number;
  points: Point[];
}

interface Example {
  id: number;
  class_id: number;
  place: Place;
  match: Match;
  erased: Stroke[];
}

interface Switches {
  angle: string;
  mirror: boolean;
  size: string;
  color: boolean;
}

interface SymbolClass {
  id: number;
  name: string;
  color: string;
  threshold: number;
  switches: Switches;
  source: object | null;
  backbone: string | null;
  version: string;
  examples: Example[];
}

interface Drawing {
  id: number;
  name: string;
  pages: number;
  problem: string | null;
  changed: boolean;
}

interface Region {
  id: number;
  drawing: number;
  page: number | null;
  box: Box;
  included: boolean;
}

interface Job {
  class_id: number;
  version: string;
  /** Null while the class is being taught. */
  place: Place | null;
  glance: boolean;
}

interface Activity extends Job {
  /** The share that is done of the step with this title. */
  done: number;
  step: string;
}

interface State {
  revision: number;
  project: string;
  floor: number;
  undo: string | null;
  redo: string | null;
  preparing: boolean;
  stopped: boolean;
  activity: Activity | null;
  /** Of a class with a backbone, which goes on beside the searches. */
  training: Activity | null;
  /** The network that a class gets when it is switched to photographs. */
  backbone: { name: string; is_folder: boolean; megabytes: number | null };
  failures: (Job & { cause: string })[];
  notices: string[];
  drawings: Drawing[];
  classes: SymbolClass[];
  regions: Region[];
  /** Only those that changed. `versions` are those of the classes that have searched each. */
  pages: { place: Place; versions: Record<number, string>; entries: Entry[] }[];
}

interface PageInfo {
  width: number;
  height: number;
  dpi: number | null;
  tile: number;
  magnified: number;
}

/** An entry, with its page. Its verdict may not be saved yet. */
interface Row extends Entry {
  id: string;
  place: Place;
  centre: Point;
  length: number;
  /** Those of other classes on its object that it yields to. */
  betters: Row[];
}

/** What a row is at the classes' thresholds. One that is "taken" counts as another class. */
type Standing = "counted" | "near" | "taken" | "hidden" | "right" | "wrong" | "example";
type Tool = "move" | "box" | "example" | "miss" | "region";
