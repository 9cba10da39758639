//! Stand-ins for what MySQL 5.7 lacks, so that the same tests run on it.

use super::Db;

impl Db {
    pub fn is_mysql57(&self) -> bool {
        self.engine.is_version(&["mysql57"])
    }

    /// Whether another session has locked this row of `t`. On 5.7, a yes takes a second.
    pub fn is_row_locked(&self, id: u32) -> bool {
        let lock = format!("SELECT 1 FROM t WHERE id = {id} FOR UPDATE");
        if !self.is_mysql57() {
            return self.try_exec(&format!("{lock} NOWAIT")).is_err();
        }
        let is_locked = self.try_exec(&format!("SET innodb_lock_wait_timeout = 1; {lock}")).is_err();
        self.exec("SET innodb_lock_wait_timeout = DEFAULT");
        is_locked
    }

    /// 5.7 accepts a `CHECK` of `t` and ignores it. There, this adds a trigger named `name` that enforces it.
    pub fn enforce_check(&self, name: &str, column: &str, test: &str) {
        if self.is_mysql57() {
            self.exec(&format!(
                "CREATE TRIGGER {name} BEFORE INSERT ON t FOR EACH ROW
                 IF NOT (NEW.{column} {test}) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{name}'; END IF"
            ));
        }
    }
}
