//! Whether a Provider or a ManagedProvider may write and delete an object.

use platform_mesh_api::PROVIDER_OWNER_ANNOTATION;
use serde_json::Value;

use crate::go_operator;
use crate::model::managers::is_from_a_profile;
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef, Owner, STAMP_ANNOTATION};

#[derive(Clone)]
pub(crate) struct ProviderOwner {
    /// The value of the owner annotation on the owner's objects. The value has no UID, so that a new owner of
    /// the same name gets back what the old owner left.
    name: String,
    /// Whether the Go operator has reconciled the owner. The Go operator marked no objects.
    is_inherited: bool,
    secret: Option<Key>,
}

impl ProviderOwner {
    /// `target` has a Provider's workspace in place of the namespace.
    pub fn new(target: &ObjectRef, live: &Live, secret: Option<Key>) -> Self {
        Self { name: target.to_string(), is_inherited: go_operator::has_reconciled(live), secret }
    }

    pub fn mark(&self, object: &mut Value) {
        object["metadata"]["annotations"][PROVIDER_OWNER_ANNOTATION] = self.name.as_str().into();
    }

    pub fn marked(&self, target: ObjectRef, mut body: Value) -> DesiredObject {
        self.mark(&mut body);
        DesiredObject::new(target, body)
    }

    /// The other provider that has marked `live`, if there is one.
    pub fn other_owner(&self, live: &Live) -> Option<Owner> {
        let other =
            live.annotation(PROVIDER_OWNER_ANNOTATION).filter(|other| *other != self.name)?;
        Some(Owner::Other(format!(
            "{other}; if that owner is gone, remove the annotation {PROVIDER_OWNER_ANNOTATION}"
        )))
    }

    pub fn has_marked(&self, live: &Live) -> bool {
        live.annotation(PROVIDER_OWNER_ANNOTATION) == Some(&self.name)
    }

    pub fn owner_of(&self, kind: Kind, live: &Live) -> Owner {
        if live.annotation(PROVIDER_OWNER_ANNOTATION).is_some() {
            return self.other_owner(live).unwrap_or(Owner::Us);
        }
        let is_secret = kind == Kind::SECRET;
        if is_from_a_profile(live) || (is_secret && live.annotation(STAMP_ANNOTATION).is_some()) {
            return Owner::Other("a PlatformMesh".into());
        }
        // The Go operator wrote the platform's kubeconfigs under the same field manager.
        let is_inherited = self.is_inherited
            && go_operator::may_have_created(live)
            && (!is_secret || self.secret.as_ref() == Some(&live.key));
        Owner::of(live, is_inherited)
    }
}

#[cfg(test)]
mod tests {
    use platform_mesh_api::ADOPT_ANNOTATION;
    use serde_json::json;

    use super::*;

    fn live(name: &str, manager: &str, annotations: Value) -> Live {
        let fields = json!({"f:metadata": {"f:finalizers": {}}, "f:spec": {".": {}}});
        with_fields(name, manager, fields, annotations)
    }

    fn with_fields(name: &str, manager: &str, fields: Value, annotations: Value) -> Live {
        let managed = json!([{"manager": manager, "fieldsV1": fields}]);
        let metadata = json!({"namespace": "a", "name": name, "managedFields": managed, "annotations": annotations});
        Live::from_value(&json!({"metadata": metadata})).unwrap()
    }

    /// Whether a ManagedProvider whose finalizers are `history`'s owns the object.
    fn owns(history: &str, kind: Kind, object: &Live) -> bool {
        let target = ObjectRef::new(Kind::MANAGED_PROVIDER, "a", "shop");
        let owner = ProviderOwner::new(
            &target,
            &live("shop", history, json!({})),
            Some(Key::new("a", "copy")),
        );
        owner.owner_of(kind, object) == Owner::Us
    }

    #[test]
    fn the_go_operators_objects_go_only_to_an_owner_that_it_has_reconciled() {
        let unmarked = |name| live(name, "manager", json!({}));
        assert!(owns("manager", Kind::HELM_RELEASE, &unmarked("web")));
        assert!(!owns("kubectl", Kind::HELM_RELEASE, &unmarked("web")));
        assert!(owns("manager", Kind::SECRET, &unmarked("copy")));
        assert!(!owns("manager", Kind::SECRET, &unmarked("portal-kubeconfig")));
    }

    #[test]
    fn an_object_that_ocms_controller_has_only_added_to_is_not_the_go_operators() {
        let added = json!({"f:metadata": {"f:finalizers": {}}, "f:spec": {"f:interval": {}}});
        let component = with_fields("web", "manager", added, json!({}));
        assert!(!owns("manager", Kind::OCM_COMPONENT, &component));
    }

    #[test]
    fn what_a_platform_or_another_provider_has_cannot_even_be_adopted() {
        let adoptable = |manager, owner: Option<&str>| {
            let mut annotations = json!({ADOPT_ANNOTATION: "true"});
            if let Some(owner) = owner {
                annotations[PROVIDER_OWNER_ANNOTATION] = owner.into();
            }
            owns("kubectl", Kind::HELM_RELEASE, &live("web", manager, annotations))
        };
        assert!(adoptable("helm", None) && adoptable("helm", Some("ManagedProvider a/shop")));
        assert!(!adoptable("helm", Some("ManagedProvider b/shop")));
        assert!(!adoptable("platform-mesh-operator/a/mesh", None));
        assert!(!adoptable("platform-mesh-deployment", None));
    }
}
